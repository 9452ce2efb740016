"""Random words and Gaussian noise, with long tails and at a fraction of `jax.random`'s cost.

A key gives any number of independent streams, each named by an integer that may be traced.
Stream 0 holds the keys that `split` and `fold_in` give, so number streams only under a key that
has no other use.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

SOLE_STREAM = np.uint32(2**31)
_COSINE, _SINE = (
    [(-1) ** (n // 2) / math.factorial(n) for n in range(top, -1, -2)] for top in (8, 9)
)


def random_words(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: Array | np.uint32 = SOLE_STREAM
) -> UInt32[Array, "..."]:
    size = math.prod(shape)
    return jnp.concatenate(_word_pairs(key, size, stream))[:size].reshape(shape)


def as_uniform(words: UInt32[Array, "..."]) -> Float[Array, "..."]:
    """Scaling all 32 bits keeps the relative precision that `jax.random.uniform` loses near 0."""
    return (words.astype(jnp.float32) + 0.5) * 2.0**-32


def standard_normal(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: Array | np.uint32 = SOLE_STREAM
) -> Float[Array, "..."]:
    """Box and Muller's method, which from 32 bits reaches 6.7 deviations.

    `jax.random.normal` stops at 5.4, and the chance that a neighbouring table's output lands past
    that edge can rival δ. Here it is hundreds of times smaller.
    """
    size = math.prod(shape)
    for_radius, for_angle = _word_pairs(key, size, stream)
    radius = jnp.sqrt(-jnp.log(as_uniform(for_radius)))
    # Two bits choose a quadrant, and the rest an angle from its diagonal. So short a range needs
    # only Taylor's series, which unlike the sine is vectorised on every CPU backend.
    angle = (as_uniform(for_angle) - 0.5) * (math.pi / 2)
    cosine, sine = _polynomial(_COSINE, angle**2), angle * _polynomial(_SINE, angle**2)
    first = jnp.where(for_angle & 1, radius, -radius) * (cosine - sine)
    second = jnp.where(for_angle & 2, radius, -radius) * (cosine + sine)
    return jnp.concatenate([first, second])[:size].reshape(shape)


def _word_pairs(
    key: PRNGKeyArray, size: int, stream: Array | np.uint32
) -> list[UInt32[Array, " half"]]:
    """Both words of each Threefry block, where `jax.random.bits` folds them into one."""
    secret = jax.random.key_data(key)
    secret = secret if secret.shape == (2,) else jax.random.bits(key, (2,), jnp.uint32)
    counter = jnp.arange(-(-size // 2), dtype=jnp.uint32)
    streams = jnp.full_like(counter, stream)
    # Under `vmap`, the primitive needs both halves of its input to be batched alike.
    return threefry2x32_p.bind(*secret, streams, counter | (streams & 0))


def _polynomial(coefficients: list[float], x: Array) -> Array:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)  # type: ignore[return-value,arg-type]
