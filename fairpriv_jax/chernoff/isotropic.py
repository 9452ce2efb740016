"""The paper's closed forms, for groups whose classes are equal spherical Gaussians."""

from enum import IntEnum
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from fairpriv_jax.core import Scalar


class IsotropicGroup(NamedTuple):
    distance: Scalar  # between the two classes' means
    variance: Scalar

    def information(self, noise_variance: Scalar = 0.0) -> Scalar:
        return self.distance**2 / (8 * (self.variance + noise_variance))


class Case(IntEnum):
    """Theorem 1's shapes of the Chernoff difference as noise grows."""

    PEAK = 1
    REFLECTION_THEN_PEAK = 2
    NEVER_RISES = 3


class Regime(NamedTuple):
    """A `Case`, and the noise variances of its peak and its reflection; NaN where there is none."""

    case: Array
    peak: Array
    reflection: Array


def chernoff_difference(
    first: IsotropicGroup, second: IsotropicGroup, noise_variance: Scalar = 0.0
) -> Array:
    """Lemma 3, and with noise Lemma 4."""
    return jnp.abs(first.information(noise_variance) - second.information(noise_variance))


def regime(first: IsotropicGroup, second: IsotropicGroup) -> Regime:
    """Theorem 1, for groups in either order. A difference that starts at 0 and rises is Case 1."""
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
