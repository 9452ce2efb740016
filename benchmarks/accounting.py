"""ε for one run, and for a whole search, against Opacus's PRV accountant."""

import warnings
from collections.abc import Iterator

import numpy as np

from benchmarks.timing import Row, seconds
from fairpriv_jax.pipeline.pfairdp import paper_mechanism
from fairpriv_jax.privacy import Mechanism, account, accounting


def papers_trials(count: int = 266) -> list[Mechanism]:
    """Uniform draws from the PFairDP paper's domain, on Adult."""
    generator = np.random.default_rng(0)
    noises, (batches, epochs) = (
        generator.uniform(1, 5, count),
        generator.integers([16, 30], [65, 129], (count, 2)).T,
    )
    return [
        paper_mechanism(noise, rows=39_073, batch_size=int(batch), epochs=int(epoch))
        for noise, batch, epoch in zip(noises, batches, epochs, strict=True)
    ]


CASES = {
    "The 266 trials of the paper's search": papers_trials(),
    "σ 8, rate 0.125, 320 steps": [Mechanism(8.0, 0.125, 320)] * 10,
    "σ 0.9, rate 0.01, 500 steps": [Mechanism(0.9, 0.01, 500)] * 10,
    "σ 0.51, rate 1/1,302, 130,200 steps": [Mechanism(0.51, 1 / 1302, 130_200)] * 3,
}


def _ours(mechanism: Mechanism) -> float:
    accounting._pld_epsilon.cache_clear()  # or a repeated case would cost nothing
    return account([mechanism], delta=1e-5)


def _opacus(mechanism: Mechanism) -> float:
    from opacus.accountants import PRVAccountant

    accountant = PRVAccountant()
    accountant.history = [(mechanism.noise_multiplier, mechanism.sample_rate, mechanism.steps)]
    with warnings.catch_warnings(action="ignore"):
        return accountant.get_epsilon(1e-5)


def _timed(epsilon_of: object, mechanisms: list[Mechanism]) -> tuple[float, float]:
    found = [epsilon_of(mechanisms[0])]
    time = seconds(lambda: found.extend(map(epsilon_of, mechanisms)))
    return time / len(mechanisms) * 1e3, float(np.mean(found[1:]))


def measure() -> Iterator[Row]:
    """Accounting at δ = 1e-5: milliseconds for each ε"""
    for name, mechanisms in CASES.items():
        ours, our_epsilon = _timed(_ours, mechanisms)
        peer, its_epsilon = _timed(_opacus, mechanisms)
        epsilons = {"our mean ε": our_epsilon, "its mean ε": its_epsilon}
        yield {"work": name, **epsilons, "ours": ours, "Opacus": peer, "ratio": peer / ours}
