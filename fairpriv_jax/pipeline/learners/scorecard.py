"""An additive model that looks each column's score up in a table.

All terms' cells lie in one flat table. A place of NaN selects its term's last cell.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from fairpriv_jax.core import pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.model import Column
from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.model.scoring import PairScores, ScoreTables
from fairpriv_jax.padding import capacity
from fairpriv_jax.pipeline.learners.basis import Basis, choose_basis
from fairpriv_jax.pipeline.learners.blocks import PAIR_BINS
from fairpriv_jax.pipeline.learners.protocol import Settings
from fairpriv_jax.pipeline.pairs import MOST_PAIRS
from fairpriv_jax.pipeline.structure import Structure

_STEPS = 600
_MOMENTUM = 0.8
_PACE = 1.25


@dataclass(frozen=True)
class Scorecard:
    """The default `Learner`. Its features have a mean squared norm of 1."""

    description = "An additive logistic model"
    is_additive = True

    def settings(self, people: int) -> Settings:
        batch_size = min(max(people // 20, 1), 16_000)
        epochs = max(_STEPS * batch_size / people, 4.0)
        return Settings(batch_size, epochs, pace=1.0, max_grad_norm=0.3, intervals=INTERVALS)

    def learning_rate(self, settings: Settings, steps: int, signal: float) -> float:
        """Training stops, in effect, once further steps would fit more noise than signal."""
        return min(_PACE * signal / steps, 60.0) * (1 - _MOMENTUM) / settings.max_grad_norm

    def set_up(self, found: Structure) -> "_BasisOnPlaces":
        # Padding ones make the shapes follow the user's options, though a survey may lose columns.
        monotone = np.zeros((2, capacity(len(found.directions), 4) * bool(found.directions)), int)
        monotone[:, : len(found.directions)] = (
            list(found.directions),
            list(found.directions.values()),
        )
        return _BasisOnPlaces(choose_basis(found), *monotone.astype(np.int32))


class Table(NamedTuple):
    scores: Float[Array, " cells"]
    intercept: Float[Array, ""]


@pytree
class _BasisOnPlaces:
    basis: Basis
    monotone: Int[Array, " count"]  # columns
    directions: Int[Array, " count"]  # 1 or −1, and 0 for padding

    def examples(self, rows: Dataset) -> Float[Array, "rows terms+1"]:
        """Each row's place in every term, and last the squared norm of its features."""
        places = _with_terms(self.basis, rows.features, rows.groups)
        return jnp.column_stack([places, _squared_norms(self.basis, places)])

    def module(self) -> nn.Module:
        return TableRegression(self.basis)

    def start(self, key: PRNGKeyArray) -> PyTree:
        return {"coefficients": jnp.zeros_like(self.basis.centre)}

    def optimizer(self, learning_rate: optax.Schedule) -> optax.GradientTransformation:
        return optax.sgd(learning_rate, _MOMENTUM)

    def finished(self, params: PyTree) -> Table:
        """Makes the chosen curves monotone."""
        basis = self.basis
        scores, intercept = _table(basis, params["coefficients"])
        if len(self.monotone):
            cells = basis.firsts[self.monotone, None] + jnp.arange(INTERVALS + 1)
            signs = self.directions[:, None]
            curves = signs * jax.vmap(_isotonic)(signs * scores[cells], basis.shares[cells])
            scores = scores.at[jnp.where(signs == 0, len(scores), cells)].set(curves, mode="drop")
        return Table(scores, intercept)

    def logits(self, table: Table, places: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        """As for a person of the average group."""
        basis = self.basis
        is_group = jnp.arange(len(table.scores)) >= basis.firsts[-1]
        average = jnp.sum(basis.shares * table.scores, where=is_group)
        table = Table(jnp.where(is_group, 0.0, table.scores), table.intercept + average)
        return _looked_up(basis, table, _with_terms(basis, places, jnp.zeros(len(places))))

    def scorer(self, table: Table, columns: Sequence[Column]) -> ScoreTables:
        basis = self.basis

        def of(term: int, array: Any = table.scores) -> np.ndarray:
            return array[basis.firsts[term] :][: basis.sizes[term]]

        def mean(term: int) -> np.ndarray:
            return of(term) @ of(term, basis.shares)

        pairs = [
            PairScores(
                both.tolist(),
                [of(column, basis.pairs.bins) for column in both.tolist()],
                np.asarray(shares),
                of(term).reshape(PAIR_BINS, PAIR_BINS),
            )
            for term, both, shares in zip(
                range(-1 - MOST_PAIRS, -1), basis.pairs.columns, basis.pairs.shares, strict=True
            )
            if basis.sizes[term] > 1
        ]
        each = range(len(columns))
        means = np.array(list(map(mean, each)), np.float32)
        return ScoreTables(
            list(map(of, each)), np.asarray(table.intercept + mean(-1)), pairs, means
        )

    def group_offsets(self, table: Table) -> np.ndarray:
        own = slice(self.basis.firsts[-1], self.basis.firsts[-1] + self.basis.sizes[-1])
        return np.asarray(table.scores[own] - table.scores[own] @ self.basis.shares[own])


class TableRegression(nn.Module):
    """A logistic regression on `basis`, at a cost for each row that ignores the feature count."""

    basis: Basis

    @nn.compact
    def __call__(self, examples: Float[Array, "*rows terms+1"]) -> Float[Array, "*rows 1"]:
        coefficients = self.param("coefficients", nn.initializers.zeros, self.basis.centre.shape)
        table = _table(self.basis, jnp.asarray(coefficients))
        return _looked_up(self.basis, table, examples[..., :-1])[..., None]

    @nn.nowrap
    def squared_jacobian_norms(self, examples: Float[Array, "rows _"]) -> Float[Array, " rows"]:
        """A row's features are also the gradient of its output."""
        return examples[:, -1]


def _table(basis: Basis, coefficients: Array) -> Table:
    trends = basis.trends
    mixed = jnp.matmul(trends.whitening, coefficients[trends.features], precision="highest")
    coefficients = coefficients.at[trends.features].add(mixed - coefficients[trends.features])
    scores = (basis.weights * coefficients.take(basis.indices, mode="clip")).sum(1)
    return Table(scores, -(basis.centre * coefficients).sum())


def _looked_up(basis: Basis, table: Table, places: Float[Array, "*rows terms"]) -> Array:
    return _between(table.scores, *_located(basis, places)).sum(-1) + table.intercept


def _between(values: Float[Array, " cells"], cells: Array, parts: Array) -> Array:
    neighbours = jnp.stack([values, jnp.roll(values, -1)], axis=1)
    below, above = jnp.unstack(neighbours.at[cells].get(mode="promise_in_bounds"), axis=-1)
    return (1 - parts) * below + parts * above


def _squared_norms(basis: Basis, places: Float[Array, "rows terms"]) -> Float[Array, " rows"]:
    cells, parts = _located(basis, places)
    # ‖(1 − p)·a + p·b‖² = (1 − p)‖a‖² + p‖b‖² − p(1 − p)‖a − b‖²
    terms = _between(basis.squared_norms, cells, parts)
    terms -= parts * (1 - parts) * basis.squared_steps[cells]
    width = len(basis.trends.features)
    trends = _between(basis.trends.values, cells[:, :width], parts[:, :width])
    rest = jnp.maximum(terms.sum(-1) - jnp.sum(trends**2, -1), 0.0)
    whitened = jnp.matmul(trends, basis.trends.whitening, precision="highest")
    return rest + jnp.sum(whitened**2, -1) + basis.centre[-1] ** 2


def _with_terms(basis: Basis, places: Float[Array, "rows columns"], groups: Array) -> Array:
    """Adds each row's place in the pairs and in the group."""
    columns = basis.pairs.columns
    bins = basis.pairs.bins[_located(basis, places[:, columns], columns)[0]]
    return jnp.column_stack([places, bins[..., 0] * PAIR_BINS + bins[..., 1], groups])


def _located(basis: Basis, places: Array, terms: Any = slice(None)) -> tuple[Array, Array]:
    """For each place, the cell at or below it, and the part of the way to the next."""
    last = (basis.sizes[terms] - 1).astype(jnp.float32)
    places = jnp.where(jnp.isnan(places), last, jnp.clip(places, 0, last))
    whole = jnp.floor(places)
    return whole.astype(jnp.int32) + basis.firsts[terms], places - whole


def _isotonic(values: Float[Array, " knots"], shares: Float[Array, " knots"]) -> Array:
    """The nearest rising curve: at each knot, the greatest least mean of a span that holds it."""
    spans = jnp.triu(jnp.ones((len(values), len(values)))) * (shares + 1e-6)
    means = jnp.cumsum(spans * values, 1) / jnp.cumsum(spans, 1)
    least = jax.lax.cummin(jnp.where(spans > 0, means, jnp.inf), axis=1, reverse=True)
    return jnp.where(spans > 0, least, -jnp.inf).max(0)
