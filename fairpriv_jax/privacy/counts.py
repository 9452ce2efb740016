"""Noisy histograms."""

import jax
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import ndtri

from fairpriv_jax.privacy.mechanism import Mechanism
from fairpriv_jax.privacy.noise import standard_normal


@jax.jit
def release_counts(
    key: PRNGKeyArray, counts: Float[Array, "*cells"], mechanism: Mechanism
) -> Float[Array, "*cells"]:
    """Adds the mechanism's noise to counts over all rows, so its `sample_rate` must be 1.

    Each histogram in which a row falls in at most one cell uses up one of the mechanism's steps.
    """
    return counts + mechanism.noise_multiplier * standard_normal(key, counts.shape)


def visibility_threshold(mechanism: Mechanism, *, delta: float) -> float:
    """The noisy count that a cell must pass to be named, when the rows decide which cells exist.

    A cell that holds one row passes with probability `delta`, which adds to the release's δ.
    """
    return float(1 - mechanism.noise_multiplier * ndtri(delta))
