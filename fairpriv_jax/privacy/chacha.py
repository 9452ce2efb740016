"""ChaCha20 (RFC 8439) as a JAX random number generator with a 256-bit key.

Every draw is keystream under the nonce (purpose, number, 0), so no two purposes share a block.
"""

import enum
import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_batching import custom_vmap
from jax.extend.random import define_prng_impl
from jaxtyping import Array, ArrayLike, PRNGKeyArray, UInt32

from fairpriv_jax.errors import require

KEY_WORDS, BLOCK_WORDS = 8, 16
_CONSTANTS = np.frombuffer(b"expand 32-byte k", "<u4")
_DOUBLE_ROUNDS = 10
_TILE = 256  # blocks; their 16 KiB stay in a CPU's first-level cache through all the rounds

_Secret = UInt32[Array, "8"]
_States = UInt32[Array, "16 blocks"]  # a block in each column, so that the arithmetic vectorises


class _Purpose(enum.IntEnum):
    """The first word of the nonce."""

    SPLIT = 1
    FOLD_IN = 2
    BITS = 3
    STREAM = 4
    DERIVE = 5


def block_function(
    secret: _Secret, counters: UInt32[Array, " blocks"], nonce: UInt32[Array, "3"]
) -> _States:
    """The block function of RFC 8439, section 2.3, for many counters at once.

    Args:
        secret: The key, as little-endian words.
        counters: One for each block.
        nonce: Shared by the blocks, as little-endian words.

    Returns:
        The keystream, with one block in each column.

    Example:
        >>> zeros = jnp.zeros(8, jnp.uint32)
        >>> hex(block_function(zeros, zeros[:1], zeros[:3])[0, 0])
        '0xade0b876'
    """
    shared = jnp.concatenate([_CONSTANTS, secret, np.zeros(1, np.uint32), nonce])
    is_counter = np.arange(BLOCK_WORDS) == 12
    return _mix(jnp.where(is_counter[:, None], counters[None], shared[:, None]))


def stream_blocks(key: PRNGKeyArray, count: int, stream: ArrayLike) -> _States:
    """The start of a numbered stream, which is independent of what `jax.random` draws from `key`.

    Args:
        key: Any JAX key. If it is not a ChaCha key, one is derived from all its bits.
        count: How many blocks to draw.
        stream: The stream's 32-bit number, which may be traced.

    Returns:
        The keystream, with one block in each column.

    Example:
        >>> stream_blocks(jax.random.key(0, impl=CHACHA20), 3, stream=7).shape
        (16, 3)
    """
    words = jax.random.key_data(key)
    secret = words if jax.random.key_impl(key) == CHACHA20 else _derive(words)
    return _keystream(secret, _Purpose.STREAM, stream, count)


@partial(jax.jit, static_argnames="count")
def _keystream(secret: _Secret, purpose: int, number: ArrayLike, count: int) -> _States:
    require(count <= 2**32, f"One draw holds at most 2**32 blocks, not {count}; split the key.")
    nonce = jnp.stack([jnp.asarray(word).astype(jnp.uint32) for word in (purpose, number, 0)])
    return block_function(secret, jnp.arange(count, dtype=jnp.uint32), nonce)


@custom_vmap
def _mix(states: _States) -> _States:
    if states.shape[1] <= _TILE:
        return _rounds(states)
    return jax.lax.platform_dependent(states, cpu=_rounds_in_tiles, default=_rounds)


@_mix.def_vmap
def _mix_batch(size: int, is_batched: list[bool], states: Array) -> tuple[Array, bool]:
    """A batch is only more columns. Left as a leading axis, it would defeat the tiles."""
    columns = states.shape[-1]
    mixed = _mix(states.swapaxes(0, 1).reshape(BLOCK_WORDS, size * columns))
    return mixed.reshape(BLOCK_WORDS, size, columns).swapaxes(0, 1), True


def _rounds_in_tiles(states: _States) -> _States:
    count = states.shape[1]

    def run_tile(index: Array, mixed: _States) -> _States:
        # The last tile is moved back to fit, and so repeats some columns.
        tile = jax.lax.dynamic_slice_in_dim(states, index * _TILE, _TILE, axis=1)
        return jax.lax.dynamic_update_slice_in_dim(mixed, _rounds(tile), index * _TILE, axis=1)

    return jax.lax.fori_loop(0, -(-count // _TILE), run_tile, jnp.zeros_like(states))


def _rounds(states: _States) -> _States:
    """The rounds stay in a loop, since XLA's compile time explodes on nested, unrolled ciphers."""

    def double_round(_: Array, matrix: Array) -> Array:
        # Shifting the rows lines the diagonals up as columns.
        matrix = _shift_rows(_column_round(matrix), -1)
        # Fused with the next round, this one would be recomputed for each word that reads it.
        matrix = jax.lax.optimization_barrier(matrix)
        return _shift_rows(_column_round(matrix), 1)

    matrix = states.reshape(4, 4, states.shape[1])
    return states + jax.lax.fori_loop(0, _DOUBLE_ROUNDS, double_round, matrix).reshape(states.shape)


def _column_round(matrix: UInt32[Array, "4 4 blocks"]) -> list[Array]:
    """The quarter round on all four columns."""
    a, b, c, d = matrix
    for first, second in (16, 12), (8, 7):
        a += b
        d = _rotate(d ^ a, first)
        c += d
        b = _rotate(b ^ c, second)
    return [a, b, c, d]


def _shift_rows(rows: list[Array], direction: int) -> UInt32[Array, "4 4 blocks"]:
    return jnp.stack([jnp.roll(row, direction * index, axis=0) for index, row in enumerate(rows)])


def _rotate(words: Array, bits: int) -> Array:
    return (words << bits) | (words >> (32 - bits))


def _derive(words: UInt32[Array, "..."]) -> _Secret:
    """Absorbs any number of words into a key, eight at a time."""
    secret = jnp.zeros(KEY_WORDS, jnp.uint32)
    for chunk in jnp.pad(words.ravel(), (0, -words.size % KEY_WORDS)).reshape(-1, KEY_WORDS):
        secret = _keystream(secret ^ chunk, _Purpose.DERIVE, words.size, 1)[:KEY_WORDS, 0]
    return secret


def _seed(seed: Array) -> _Secret:
    high = seed >> 32 if seed.dtype.itemsize == 8 else jnp.zeros_like(seed)
    return _derive(jnp.stack([seed, high]).astype(jnp.uint32))


def _split(secret: _Secret, shape: tuple[int, ...]) -> UInt32[Array, "... 8"]:
    blocks = _keystream(secret, _Purpose.SPLIT, 0, math.prod(shape))
    return blocks[:KEY_WORDS].T.reshape(*shape, KEY_WORDS)


def _fold_in(secret: _Secret, data: ArrayLike) -> _Secret:
    return _keystream(secret, _Purpose.FOLD_IN, data, 1)[:KEY_WORDS, 0]


def _random_bits(secret: _Secret, bit_width: int, shape: tuple[int, ...]) -> Array:
    size = math.prod(shape)
    blocks = _keystream(secret, _Purpose.BITS, 0, -(-size * bit_width // (32 * BLOCK_WORDS)))
    words = blocks.T.reshape(-1, 2) if bit_width == 64 else blocks.T
    values = jax.lax.bitcast_convert_type(words, np.dtype(f"uint{bit_width}"))
    return values.ravel()[:size].reshape(shape)


# These are plain functions of the module, so that a pickled key equals the original.
CHACHA20 = define_prng_impl(
    key_shape=(KEY_WORDS,),
    seed=_seed,
    split=_split,
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="chacha20",
    tag="chacha20",
)
"""The `impl` to give to `jax.random.wrap_key_data`."""
