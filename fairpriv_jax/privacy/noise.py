"""Gaussian noise whose tails are long enough for privacy."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray


def standard_normal(key: PRNGKeyArray, shape: tuple[int, ...]) -> Float[Array, "..."]:
    """Draws that use all 32 of their bits, and so reach 6.3 deviations.

    `jax.random.normal` stops at 5.4, and the chance that a neighbouring table's output lands past
    that edge can rival δ. Here it is about 200 times smaller.
    """
    bits = jax.random.bits(key, shape, jnp.uint32)
    negative = ndtri(((bits >> 1).astype(jnp.float32) + 0.5) * 2.0**-32)
    return jnp.where(bits & 1, negative, -negative)
