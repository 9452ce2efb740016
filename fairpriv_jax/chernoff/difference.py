"""The Chernoff difference between two groups, and what its curve over noise shows."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from fairpriv_jax.chernoff.status import Estimate

FLAT = 0.05
"""The largest change in the difference, in nats, that still counts as flat."""


class Difference(NamedTuple):
    """One group's Chernoff information minus another's, with a 95% interval."""

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    reliable: np.ndarray


class Verdict(StrEnum):
    """How the size of the difference moves as noise grows."""

    RISES = "rises"
    FALLS = "falls"
    CROSSES = "crosses"
    FLAT = "flat"
    CANNOT_TELL = "cannot tell"


def signed_difference(first: Estimate, second: Estimate) -> Difference:
    """Subtracts independent estimates. The sign stays, since an absolute value is biased near 0."""
    value = np.asarray(first.value - second.value)
    return Difference(
        value,
        value - np.hypot(first.value - first.lower, second.upper - second.value),
        value + np.hypot(first.upper - first.value, second.value - second.lower),
        np.asarray(first.reliable & second.reliable),
    )


def verdict(difference: Difference) -> Verdict:
    """Reads a curve ordered by rising noise. A trend needs two intervals that do not overlap."""
    lower, upper = difference.lower[difference.reliable], difference.upper[difference.reliable]
    if len(lower) < 2:
        return Verdict.CANNOT_TELL
    if (lower > 0).any() and (upper < 0).any():
        return Verdict.CROSSES
    least, most = np.maximum(np.maximum(lower, -upper), 0), np.maximum(upper, -lower)
    if (least > most[0]).any():
        return Verdict.RISES
    if (most < np.maximum.accumulate(least)).any():
        return Verdict.FALLS
    if (least > np.minimum.accumulate(most)).any():
        return Verdict.RISES
    return Verdict.FLAT if most.max() - least.min() <= FLAT else Verdict.CANNOT_TELL
