"""An additive model that looks each column's score up in a table.

All columns' cells lie in one flat table. A row gives its place in each column: a category's index,
or a fractional position among a numeric column's knots. NaN selects the column's last cell.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from fairpriv_jax.core import pytree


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


@pytree
class Basis:
    """The features of each cell, on which a linear model is trained in place of the table itself.

    Cell i has `weights[i]` at the features `indices[i]`. A row has the sum over its columns, less
    `centre`. Columns share no feature, so a row's squared norm adds up over them too.
    """

    indices: Int[Array, "cells entries"]
    weights: Float[Array, "cells entries"]
    centre: Float[Array, " features"]  # the last feature is a constant, for the intercept
    squared_norms: Float[Array, " cells"]  # of a cell's centred features
    squared_steps: Float[Array, " cells"]  # of the change in features up to the next cell

    def table(
        self, coefficients: Float[Array, " features"]
    ) -> tuple[Float[Array, " cells"], Array]:
        """Each cell's score, and the intercept."""
        gathered = coefficients.at[self.indices].get(mode="promise_in_bounds")
        return (self.weights * gathered).sum(1), -(self.centre * coefficients).sum()


class Scorecard(nn.Module):
    """A logistic regression on `basis`, at a cost for each row that ignores the feature count."""

    sizes: tuple[int, ...]
    basis: Basis

    @nn.compact
    def __call__(self, places: Float[Array, " columns"]) -> Float[Array, "1"]:
        coefficients = self.param("coefficients", nn.initializers.zeros, self.basis.centre.shape)
        table, intercept = self.basis.table(jnp.asarray(coefficients))
        return (look_up(self.sizes, table, places) + intercept)[..., None]

    @nn.nowrap
    def squared_norms(self, places: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        """Of each row's features, which are also the gradient of its output."""
        basis, (cells, parts) = self.basis, locate(self.sizes, places)
        # ‖(1 − p)·a + p·b‖² = (1 − p)‖a‖² + p‖b‖² − p(1 − p)‖a − b‖²
        terms = [basis.squared_norms, jnp.roll(basis.squared_norms, -1), basis.squared_steps]
        a, b, step = jnp.unstack(jnp.stack(terms, axis=1)[cells], axis=-1)
        between = (1 - parts) * a + parts * b - parts * (1 - parts) * step
        return jnp.maximum(between, 0.0).sum(-1) + basis.centre[-1] ** 2
