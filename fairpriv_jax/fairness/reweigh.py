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
    """A stage before training, from one count. The weights are raised to the power `level`."""

    level: Scalar = 1.0
    reads_rows: ClassVar[bool] = False

    def fit(self, evidence: Evidence) -> Weights:
        counts, noise = evidence.count(lambda r: (r.groups, r.labels), (evidence.group_count, 2))
        counts = jnp.maximum(counts, jnp.maximum(noise, 1e-6))
        independent = jnp.outer(counts.sum(1), counts.sum(0)) / counts.sum()
        return Weights((independent / counts) ** self.level)
