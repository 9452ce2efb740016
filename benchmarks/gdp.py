"""The PFairDP paper's accountant, a central-limit approximation, beside the true ε."""

import math
from collections.abc import Iterator

from dp_accounting import get_epsilon_gaussian

from benchmarks.timing import Row
from fairpriv_jax.privacy import get_epsilon

CASES = [(1.0, 1 / 1222, 36_660), (0.51, 1 / 1302, 130_200), (0.8, 0.01, 100)]


def gdp_epsilon(*, noise_multiplier: float, sample_rate: float, steps: int, delta: float) -> float:
    """No bound on the true ε. It serves only to compare with the paper."""
    mu = sample_rate * math.sqrt(steps * math.expm1(noise_multiplier**-2))
    return get_epsilon_gaussian(1 / mu, delta)


def measure() -> Iterator[Row]:
    """ε at δ = 1e-5, by each accountant"""
    for sigma, rate, steps in CASES:
        run = {"noise_multiplier": sigma, "sample_rate": rate, "steps": steps, "delta": 1e-5}
        yield {
            "σ, rate, steps": f"{sigma:g}, {rate:.2g}, {steps:,}",
            "GDP": gdp_epsilon(**run),
            **{name.upper(): get_epsilon(**run, accountant=name) for name in ("pld", "rdp")},
        }
