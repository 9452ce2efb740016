"""Looks each column's score up in a table.

All columns' cells lie in one flat table. A row gives its place in each column: a category's index,
or a fractional position among a numeric column's knots. NaN selects the column's last cell.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def locate(sizes: tuple[int, ...], places: Float[Array, "*rows columns"]) -> tuple[Array, Array]:
    """For each place, the cell at or below it, and the part of the way to the next."""
    last = np.array(sizes, np.float32) - 1
    places = jnp.where(jnp.isnan(places), last, jnp.clip(places, 0, last))
    whole = jnp.floor(places)
    return whole.astype(jnp.int32) + np.cumsum((0, *sizes[:-1])), places - whole


def look_up(
    sizes: tuple[int, ...], table: Float[Array, " cells"], places: Float[Array, "*rows columns"]
) -> Float[Array, "*rows"]:
    cells, parts = locate(sizes, places)
    values = jnp.stack([table, jnp.roll(table, -1)], axis=1).at[cells].get(mode="promise_in_bounds")
    return ((1 - parts) * values[..., 0] + parts * values[..., 1]).sum(-1)
