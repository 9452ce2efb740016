"""The Chernoff difference between two groups, and what its curve over noise shows."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from fairpriv_jax.chernoff.status import Estimate

FLAT = 0.05
"""The largest change in the difference, in nats, that still counts as flat."""


class Difference(NamedTuple):
    """One group's Chernoff information minus another's, with a 95% confidence interval.

    Attributes:
        value: The signed difference, in nats.
        lower: The interval's lower end.
        upper: Its upper end.
        reliable: Whether both estimates are reliable.

    Example:
        >>> chernoff.Difference(0.3, 0.2, 0.4, True).lower
        0.2
    """

    value: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    reliable: np.ndarray


class Verdict(StrEnum):
    """How the size of the difference moves as noise grows.

    Attributes:
        RISES: It exceeds its first size somewhere, or it grows somewhere and never shrinks.
        FALLS: It is smaller at some level than at a lower one.
        CROSSES: The difference changes sign.
        FLAT: It varies by at most 0.05 nats.
        CANNOT_TELL: The intervals support none of these.

    Example:
        >>> print(chernoff.Verdict.CANNOT_TELL)
        cannot tell
    """

    RISES = "rises"
    FALLS = "falls"
    CROSSES = "crosses"
    FLAT = "flat"
    CANNOT_TELL = "cannot tell"


def signed_difference(first: Estimate, second: Estimate) -> Difference:
    """Subtracts independent estimates. The sign stays, since an absolute value is biased near 0.

    Args:
        first: One group's estimate, or its curve over noise.
        second: Another group's, of the same shape.

    Returns:
        `first` minus `second`, with their errors added in quadrature.

    Example:
        >>> first = chernoff.Estimate(value=2.0, lower=1.7, upper=2.3, u=0.5, status=0)
        >>> second = chernoff.Estimate(value=1.0, lower=0.6, upper=1.4, u=0.5, status=0)
        >>> print(chernoff.signed_difference(first, second).lower.round(2))
        0.5
    """
    value = np.asarray(first.value - second.value)
    return Difference(
        value,
        value - np.hypot(first.value - first.lower, second.upper - second.value),
        value + np.hypot(first.upper - first.value, second.value - second.lower),
        np.asarray(first.reliable & second.reliable),
    )


def verdict(difference: Difference) -> Verdict:
    """Reads the trend of a difference. A trend needs two intervals that do not overlap.

    Args:
        difference: A curve, ordered by rising noise. Only its reliable levels count.

    Returns:
        The trend that the intervals support.

    Example:
        >>> value, reliable = np.array([0.1, 0.3, 0.5]), np.ones(3, bool)
        >>> curve = chernoff.Difference(value, value - 0.05, value + 0.05, reliable)
        >>> print(chernoff.verdict(curve))
        rises
    """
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
