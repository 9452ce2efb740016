"""An additive model over a table of scores, as a flax module that DP-SGD can train."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fairpriv_jax.core import pytree
from fairpriv_jax.lookup import locate, look_up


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
