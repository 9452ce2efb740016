"""An additive model that looks each column's score up in a table.

All columns' cells lie in one flat table. A place of NaN selects its column's last cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import pytree
from fairpriv_jax.model import Column
from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.model.scoring import ScoreTables
from fairpriv_jax.pipeline.learners.basis import Basis, choose_basis
from fairpriv_jax.pipeline.learners.protocol import Settings

_STEPS = 600
_MOMENTUM = 0.8


@dataclass(frozen=True)
class Scorecard:
    """The default `Learner`. Its features have a mean squared norm of 1."""

    description = "An additive logistic model"

    def settings(self, people: int) -> Settings:
        batch_size = min(max(people // 20, 1), 16_000)
        epochs = max(_STEPS * batch_size / people, 4.0)
        return Settings(batch_size, epochs, pace=1.0, max_grad_norm=0.3, intervals=INTERVALS)

    def learning_rate(self, settings: Settings, steps: int, signal: float) -> float:
        """Training stops, in effect, once further steps would fit more noise than signal."""
        return min(2.2 * signal / steps, 60.0) * (1 - _MOMENTUM) / settings.max_grad_norm

    def set_up(
        self,
        columns: Sequence[Column],
        shares: Sequence[np.ndarray],
        signal: float,
        room: Sequence[Column],
    ) -> "_BasisOnPlaces":
        return _BasisOnPlaces(choose_basis(columns, shares, signal, room))


@pytree
class _BasisOnPlaces:
    basis: Basis

    def module(self) -> nn.Module:
        return TableRegression(self.basis)

    def start(self, key: PRNGKeyArray) -> PyTree:
        return {"coefficients": jnp.zeros_like(self.basis.centre)}

    def optimizer(self, learning_rate: optax.Schedule) -> optax.GradientTransformation:
        return optax.sgd(learning_rate, _MOMENTUM)

    def logits(self, params: PyTree, places: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        return jnp.ravel(self.module().apply({"params": params}, places))  # type: ignore[arg-type]

    def scorer(self, params: PyTree, columns: Sequence[Column]) -> ScoreTables:
        table, intercept = _table(self.basis, np.asarray(params["coefficients"]))
        ends = np.cumsum(self.basis.sizes[: len(columns)])
        return ScoreTables(np.split(np.asarray(table), ends)[:-1], np.asarray(intercept))


class TableRegression(nn.Module):
    """A logistic regression on `basis`, at a cost for each row that ignores the feature count."""

    basis: Basis

    @nn.compact
    def __call__(self, places: Float[Array, "*rows columns"]) -> Float[Array, "*rows 1"]:
        coefficients = self.param("coefficients", nn.initializers.zeros, self.basis.centre.shape)
        table, intercept = _table(self.basis, jnp.asarray(coefficients))
        cells, parts = _located(self.basis, places)
        pairs = jnp.stack([table, jnp.roll(table, -1)], axis=1)
        below, above = jnp.unstack(pairs.at[cells].get(mode="promise_in_bounds"), axis=-1)
        return (((1 - parts) * below + parts * above).sum(-1) + intercept)[..., None]

    @nn.nowrap
    def squared_jacobian_norms(self, places: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        """Of each row's features, which are also the gradient of its output."""
        basis, (cells, parts) = self.basis, _located(self.basis, places)
        # ‖(1 − p)·a + p·b‖² = (1 − p)‖a‖² + p‖b‖² − p(1 − p)‖a − b‖²
        terms = [basis.squared_norms, jnp.roll(basis.squared_norms, -1), basis.squared_steps]
        a, b, step = jnp.unstack(jnp.stack(terms, axis=1)[cells], axis=-1)
        between = (1 - parts) * a + parts * b - parts * (1 - parts) * step
        return jnp.maximum(between, 0.0).sum(-1) + basis.centre[-1] ** 2


def _table(basis: Basis, coefficients: Array | np.ndarray) -> tuple[Array, Array]:
    """Each cell's score, and the intercept."""
    scores = (basis.weights * coefficients.take(basis.indices, mode="clip")).sum(1)
    return scores, -(basis.centre * coefficients).sum()


def _located(basis: Basis, places: Float[Array, "*rows columns"]) -> tuple[Array, Array]:
    """For each place, the cell at or below it, and the part of the way to the next."""
    last = (basis.sizes - 1).astype(jnp.float32)
    places = jnp.where(jnp.isnan(places), last, jnp.clip(places, 0, last))
    whole = jnp.floor(places)
    return whole.astype(jnp.int32) + basis.firsts, places - whole
