"""Rows as arrays."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from fairpriv_jax.core import pytree


@pytree
class Dataset:
    """Labels are 1 for the positive value, groups count from 0, and a missing feature is NaN."""

    features: Float[Array, "rows ..."]
    labels: Int[Array, " rows"]
    groups: Int[Array, " rows"]
    weights: Float[Array, " rows"] | float = 1.0

    def map_rows(self, function: Callable[["Dataset"], PyTree]) -> PyTree:
        """`function(self)`, computed on each row alone, so that no row can affect another."""

        def alone(row: Dataset) -> PyTree:
            result = function(jax.tree.map(lambda leaf: leaf[None], row))
            return jax.tree.map(lambda leaf: jnp.atleast_1d(leaf)[0], result)

        weights = jnp.broadcast_to(self.weights, len(self.labels))
        return jax.vmap(alone)(replace(self, weights=weights))
