"""ε for one training run, against Opacus's PRV accountant."""

import warnings
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import Row, cold_and_warm
from fairpriv_jax.privacy import get_epsilon

CASES = [
    (1.5, 32 / 39_073, 50_000),
    (4.0, 64 / 39_073, 30_000),
    (8.0, 0.125, 320),
    (0.9, 0.01, 500),
]


def measure() -> Iterator[Row]:
    """Accounting at δ = 1e-5: milliseconds a call"""
    from opacus.accountants import PRVAccountant

    for sigma, rate, steps in CASES:
        accountant = PRVAccountant()
        accountant.history = [(sigma, rate, steps)]
        ours = partial(
            get_epsilon, noise_multiplier=sigma, sample_rate=rate, steps=steps, delta=1e-5
        )
        peer = partial(accountant.get_epsilon, 1e-5)
        with warnings.catch_warnings(action="ignore"):
            (_, our_time), (_, peer_time) = cold_and_warm(ours), cold_and_warm(peer)
            epsilons = {"our ε": ours(), "its ε": float(peer())}
        yield {
            "σ, rate, steps": f"{sigma:g}, {rate:.2g}, {steps:,}",
            **epsilons,
            "ours": our_time * 1e3,
            "Opacus": peer_time * 1e3,
            "ratio": peer_time / our_time,
        }
