"""The paper's closed forms, for groups whose classes are equal spherical Gaussians."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from fairpriv_jax.core import Scalar


class IsotropicGroup(NamedTuple):
    """A group whose two classes are spherical Gaussians of equal variance.

    Attributes:
        distance: The distance between the classes' means.
        variance: Each column's variance within a class.

    Example:
        >>> chernoff.IsotropicGroup(distance=4.0, variance=1.0).information(noise_variance=1.0)
        1.0
    """

    distance: Scalar
    variance: Scalar

    def information(self, noise_variance: Scalar = 0.0) -> Scalar:
        return self.distance**2 / (8 * (self.variance + noise_variance))


class Case(IntEnum):
    """The shapes of the Chernoff difference as noise grows, from the paper's Theorem 1.

    Attributes:
        PEAK: It rises, then falls.
        REFLECTION_THEN_PEAK: It falls to 0, rises, then falls.
        NEVER_RISES: It only falls, or stays at 0.

    Example:
        >>> chernoff.Case(3).name
        'NEVER_RISES'
    """

    PEAK = 1
    REFLECTION_THEN_PEAK = 2
    NEVER_RISES = 3


class Regime(NamedTuple):
    """What `regime` returns.

    Attributes:
        case: A `Case`, as an integer.
        peak: The noise variance at which the difference peaks, or NaN.
        reflection: The noise variance at which it touches 0, or NaN.

    Example:
        >>> p, q = chernoff.IsotropicGroup(5.5, 9.0), chernoff.IsotropicGroup(2.4, 0.0625)
        >>> print(f"{chernoff.regime(p, q).reflection:.2f}")
        2.04
    """

    case: Array
    peak: Array
    reflection: Array


def chernoff_difference(
    first: IsotropicGroup, second: IsotropicGroup, noise_variance: Scalar = 0.0
) -> Array:
    """The Chernoff difference in closed form: the paper's Lemma 3, and with noise its Lemma 4.

    Args:
        first: One group.
        second: The other.
        noise_variance: The variance of Gaussian noise added to each column.

    Returns:
        The absolute difference between the groups' Chernoff information, in nats.

    Example:
        >>> p, q = chernoff.IsotropicGroup(4.0, 1.0), chernoff.IsotropicGroup(2.0, 1.0)
        >>> print(chernoff.chernoff_difference(p, q, noise_variance=1.0))
        0.75
    """
    return jnp.abs(first.information(noise_variance) - second.information(noise_variance))


def regime(first: IsotropicGroup, second: IsotropicGroup) -> Regime:
    """Finds how the Chernoff difference moves as noise grows, by the paper's Theorem 1.

    Args:
        first: One group.
        second: The other. Their order does not matter.

    Returns:
        The case, peak and reflection. A difference that starts at 0 and rises is Case 1.

    Example:
        >>> p, q = chernoff.IsotropicGroup(5.5, 9.0), chernoff.IsotropicGroup(2.4, 0.0625)
        >>> chernoff.Case(int(chernoff.regime(p, q).case)).name
        'REFLECTION_THEN_PEAK'
    """
    (p, sigma2), (q, tau2) = first, second
    # Swapping the groups negates each numerator and each denominator, so the order is free.
    unequal = jnp.not_equal(p, q)
    peak = (sigma2 * q - tau2 * p) / jnp.where(unequal, p - q, 1.0)
    reflection = (sigma2 * q**2 - tau2 * p**2) / jnp.where(unequal, p**2 - q**2, 1.0)
    peaks, reflects = unequal & (peak > 0), unequal & (reflection > 0)
    case = jnp.select(
        [reflects, peaks], [int(Case.REFLECTION_THEN_PEAK), int(Case.PEAK)], int(Case.NEVER_RISES)
    )
    return Regime(case, jnp.where(peaks, peak, jnp.nan), jnp.where(reflects, reflection, jnp.nan))
