"""Gaussian and exponential noise, with longer tails than `jax.random` gives.

A key gives any number of independent streams, each named by an integer that may be traced.

A Threefry key takes a fast path, with 32-bit uniforms. Its stream 0 holds the keys that `split`
and `fold_in` give, so number streams only under a key that has no other use. Every other key
draws from ChaCha20, with 96-bit uniforms.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from fairpriv_jax.errors import require
from fairpriv_jax.privacy.chacha import BLOCK_WORDS, stream_blocks
from fairpriv_jax.privacy.mechanism import Mechanism

SOLE_STREAM = np.uint32(2**31)
_FINE_WORDS = 3  # in a ChaCha key's uniform
_COSINE, _SINE = (
    [(-1) ** (n // 2) / math.factorial(n) for n in range(top, -1, -2)] for top in (8, 9)
)


def standard_exponential(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: Array | np.uint32 = SOLE_STREAM
) -> Float[Array, "..."]:
    """Exponential noise of mean 1, which reaches 67, or 22 with a Threefry key.

    Args:
        key: Any JAX key.
        shape: The shape of the noise.
        stream: The number of the key's stream to read.

    Returns:
        Independent float32 values.

    Example:
        >>> standard_exponential(jax.random.key(0), (2, 3)).shape
        (2, 3)
    """
    size = math.prod(shape)
    if _is_threefry(key):
        words = jnp.concatenate(_threefry_words(key, -(-size // 2), stream))
        return -jnp.log(_uniform(words[:size].reshape(shape)))
    return _fine_exponential(_chacha_words(key, _FINE_WORDS, size, stream)).reshape(shape)


def standard_normal(
    key: PRNGKeyArray, shape: tuple[int, ...], stream: Array | np.uint32 = SOLE_STREAM
) -> Float[Array, "..."]:
    """Box and Muller's method, which reaches 11.6 standard deviations, or 6.7 with a Threefry key.

    `jax.random.normal` stops at 5.4, and the chance that a neighbouring table's output lands past
    that edge can rival δ. `tail_delta` bounds that chance here.

    Args:
        key: Any JAX key.
        shape: The shape of the noise.
        stream: The number of the key's stream to read.

    Returns:
        Independent float32 values.

    Example:
        >>> standard_normal(jax.random.key(0), (2, 3)).shape
        (2, 3)
    """
    size = math.prod(shape)
    pairs = -(-size // 2)
    if _is_threefry(key):
        for_radius, for_angle = _threefry_words(key, pairs, stream)
        exponential = -jnp.log(_uniform(for_radius))
    else:
        words = _chacha_words(key, _FINE_WORDS + 1, pairs, stream)
        exponential, for_angle = _fine_exponential(words[:-1]), words[-1]
    return _box_muller(exponential, for_angle)[:size].reshape(shape)


def tail_delta(mechanism: Mechanism, size: int) -> float:
    """Bounds the chance of an output that the cut tails make impossible for a neighbouring table.

    It covers all steps of `standard_normal` and of Poisson sampling, under any key but a Threefry
    one. It treats the noise within the tails as real numbers.

    Args:
        mechanism: The release, with concrete numbers.
        size: The entries in each step's noise.

    Returns:
        A probability to add to δ.

    Example:
        >>> tail_delta(Mechanism(1.0, 0.01, 1000), 5000) < 1e-20
        True
    """
    require(size >= 1, f"size must be at least 1, not {size}.")
    if mechanism.noise_multiplier == 0:
        return 1.0
    cut = 2.0 ** (-32 * _FINE_WORDS)  # the most that a fine uniform misplaces
    edge = math.sqrt(-2 * math.log(cut))
    shift = 1 / float(mechanism.noise_multiplier)
    pairs = -(-int(size) // 2)
    # Each pair of entries lies in a disc, and its radius passes r with probability exp(−r² / 2).
    # A sampled row moves the pair of rank k by at most shift / √k. Ranks go in powers of two.
    escapes = sum(
        2**level * math.exp(-(max(edge - shift / 2 ** (level / 2), 0) ** 2) / 2)
        for level in range(pairs.bit_length())
    )
    # Removing a row joins two of the walk's gaps, whose sum may be longer than any one gap.
    joined_gap = (2 - math.log(cut)) * cut
    per_step = float(mechanism.sample_rate) * escapes + pairs * cut + joined_gap
    return min(int(mechanism.steps) * per_step, 1.0)


def _is_threefry(key: PRNGKeyArray) -> bool:
    return jax.random.key_impl(key) == "threefry2x32"


def _threefry_words(
    key: PRNGKeyArray, count: int, stream: Array | np.uint32
) -> list[UInt32[Array, " count"]]:
    """Both words of each Threefry block, where `jax.random.bits` folds them into one."""
    counter = jnp.arange(count, dtype=jnp.uint32)
    streams = jnp.full_like(counter, stream)
    # Under `vmap`, the primitive needs both halves of its input to be batched alike.
    return threefry2x32_p.bind(*jax.random.key_data(key), streams, counter | (streams & 0))


def _chacha_words(
    key: PRNGKeyArray, rows: int, count: int, stream: Array | np.uint32
) -> UInt32[Array, "rows count"]:
    share = BLOCK_WORDS // rows  # of each block's words, for one row
    blocks = -(-count // share)
    words = stream_blocks(key, blocks, stream)[: rows * share]
    return words.reshape(rows, share * blocks)[:, :count]


def _uniform(words: UInt32[Array, "..."]) -> Float[Array, "..."]:
    """Scaling all 32 bits keeps the relative precision that `jax.random.uniform` loses near 0."""
    return (words.astype(jnp.float32) + 0.5) * 2.0**-32


def _fine_exponential(words: UInt32[Array, "3 count"]) -> Float[Array, " count"]:
    """−log u, for the 96-bit uniform u whose most significant word comes first."""
    # A float32 is coarse near 1, so there 1 − u is built instead.
    is_upper = words[0] >> 31 == 1
    high, middle, low = (jnp.where(is_upper, ~word, word) for word in words)
    distance = _uniform(low)
    for word in middle, high:
        distance = (word.astype(jnp.float32) + distance) * 2.0**-32
    return -jnp.where(is_upper, jnp.log1p(-distance), jnp.log(distance))


def _box_muller(
    exponential: Float[Array, " pairs"], for_angle: UInt32[Array, " pairs"]
) -> Float[Array, " 2*pairs"]:
    radius = jnp.sqrt(exponential)  # the sums below supply the factor of √2
    # Two bits choose a quadrant, and the rest an angle from its diagonal. So short a range needs
    # only Taylor's series, which unlike the sine is vectorised on every CPU backend.
    angle = (_uniform(for_angle) - 0.5) * (math.pi / 2)
    cosine, sine = _polynomial(_COSINE, angle**2), angle * _polynomial(_SINE, angle**2)
    first = jnp.where(for_angle & 1, radius, -radius) * (cosine - sine)
    second = jnp.where(for_angle & 2, radius, -radius) * (cosine + sine)
    return jnp.concatenate([first, second])


def _polynomial(coefficients: list[float], x: Array) -> Array:
    return functools.reduce(lambda total, coefficient: total * x + coefficient, coefficients)  # type: ignore[return-value,arg-type]
