"""Poisson sampling at a cost that follows the batch size and not the row count.

When each row joins a batch independently with probability q, the gaps between chosen rows are
geometric. Walking the table in such gaps until its end therefore gives an exact Poisson sample.
The walk goes one fixed-size microbatch at a time, so no batch is ever truncated.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int, PRNGKeyArray

from fairpriv_jax.core import Scalar
from fairpriv_jax.privacy.noise import SOLE_STREAM, standard_exponential


class Microbatches(NamedTuple):
    indices: Int[Array, "count size"]
    mask: Bool[Array, "count size"]  # false for padding
    ends_batch: Bool[Array, " count"]


def walk(
    key: PRNGKeyArray,
    position: Array,
    shape: tuple[int, int],
    *,
    sample_rate: Scalar,
    rows: int | Array,
    stream: Array | np.uint32 = SOLE_STREAM,
) -> tuple[Array, Microbatches]:
    """Draws the next microbatches of a walk that stands at row `position`. Also returns its end."""
    skipped = jnp.floor(standard_exponential(key, shape, stream) / -jnp.log1p(-sample_rate))
    gaps = jnp.where(sample_rate > 0, jnp.minimum(skipped, rows), rows).astype(jnp.int32) + 1
    # The cap keeps the running sum from overflowing.
    distances = jax.lax.associative_scan(lambda a, b: jnp.minimum(a + b, rows + 1), gaps, axis=1)

    def advance(start: Array, distance: Array) -> tuple[Array, Array]:
        return jnp.where(start + distance < rows, start + distance, 0), start

    position, starts = jax.lax.scan(advance, position, distances[:, -1])
    indices = starts[:, None] + distances - 1
    return position, Microbatches(
        jnp.minimum(indices, rows - 1), indices < rows, indices[:, -1] >= rows - 1
    )
