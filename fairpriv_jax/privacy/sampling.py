"""Poisson sampling at a cost that follows the batch size and not the row count.

When each row joins a batch independently with probability q, the gaps between chosen rows are
geometric. Walking the table in such gaps until its end therefore gives an exact Poisson sample.
The walk goes one fixed-size microbatch at a time, so no batch is ever truncated.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from fairpriv_jax.core import Scalar


def draw_offsets(
    key: PRNGKeyArray, shape: tuple[int, ...], *, sample_rate: Scalar, rows: int
) -> Int[Array, "*microbatches size"]:
    """Distances to the next chosen rows, rising along the last axis and capped at `rows`."""
    # Scaling all 32 bits keeps the relative precision that `jax.random.uniform` loses near 0.
    uniform = (jax.random.bits(key, shape, jnp.uint32).astype(jnp.float32) + 0.5) * 2.0**-32
    skipped = jnp.floor(jnp.log(uniform) / jnp.log1p(-sample_rate))
    gaps = jnp.where(sample_rate > 0, jnp.minimum(skipped, rows), rows).astype(jnp.int32) + 1
    # The cap keeps the running sum from overflowing.
    ends = jax.lax.associative_scan(lambda a, b: jnp.minimum(a + b, rows + 1), gaps, axis=-1)
    return ends - 1


def advance(
    position: Int[Array, ""], offsets: Int[Array, " size"], *, rows: int
) -> tuple[Int[Array, " size"], Bool[Array, " size"], Int[Array, ""]]:
    """Takes one microbatch of the walk that stands at row `position`.

    Returns its row indices, which of them are real, and the next position. That is 0 exactly
    when the batch is complete.
    """
    indices = position + offsets
    following = indices[-1] + 1
    return jnp.minimum(indices, rows - 1), indices < rows, jnp.where(following < rows, following, 0)
