"""Rows as arrays."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from fairpriv_jax.core import pytree


@pytree
class Dataset:
    """Rows as arrays, as a fairness stage sees them.

    Attributes:
        features: Each row's features, with NaN for a missing one. After training, its logit.
        labels: 1 for the positive value, and else 0.
        groups: Each row's group, from 0.
        weights: Each row's weight in training, or one for all.

    Example:
        >>> rows = fairness.Dataset(np.zeros((3, 2)), np.array([0, 1, 1]), np.array([0, 0, 1]))
        >>> rows.weights
        1.0
    """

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
