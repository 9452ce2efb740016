"""Reweighing (Kamiran and Calders, 2012): weights under which label and group are independent."""

from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.stages import Evidence

_MOST_WEIGHT = 3.0  # more would leave most rows too faint for the noise


@pytree
class Weights:
    """Multiplies each row's weight by the entry for its group and label.

    Attributes:
        table: A weight for each group and label. Training first divides it by its largest entry,
            or by 3 if that is less, and counts no weight above 1.

    Example:
        >>> rows = fairness.Dataset(np.zeros((2, 1)), np.array([1, 1]), np.array([0, 1]))
        >>> fairness.Weights(np.array([[1.0, 2.0], [1.0, 0.5]])).transform(rows).weights.tolist()
        [2.0, 0.5]
    """

    table: Float[Array, "groups 2"]

    def transform(self, rows: Dataset) -> Dataset:
        return replace(
            rows, weights=rows.weights * jnp.asarray(self.table)[rows.groups, rows.labels]
        )

    @property
    def weight_scale(self) -> Array:
        """Training counts no weight above 1."""
        return jnp.minimum(jnp.max(self.table), _MOST_WEIGHT)

    def for_model(self, groups: int) -> tuple[()]:
        return ()


@pytree
class Reweigh:
    """A stage before training: weights that make label and group independent, from one count.

    Attributes:
        level: The power to which the weights are raised.

    Example:
        >>> rows = fairness.Dataset(np.zeros(6), np.array([0, 0, 1, 0, 1, 1]), np.arange(6) // 3)
        >>> jax.jit(lambda r: fairness.Reweigh().fit(fairness.Exact(r, 2)))(rows).table.tolist()
        [[0.75, 1.5], [1.5, 0.75]]
    """

    level: Scalar = 1.0
    reads_rows: ClassVar[bool] = False

    def fit(self, evidence: Evidence) -> Weights:
        counts, noise = evidence.count(lambda r: (r.groups, r.labels), (evidence.group_count, 2))
        counts = jnp.maximum(counts, jnp.maximum(noise, 1e-6))
        independent = jnp.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        return Weights((independent / counts) ** self.level)
