"""Estimates, within the budget, the knots and categories that no schema has given.

Everything returned is a function of noisy counts, on cells that were fixed before the counting.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.pipeline.encoding import subdivided
from fairpriv_jax.pipeline.rows import Categorical, Coded, Column, Numeric, Values
from fairpriv_jax.privacy import Mechanism, release_counts, visibility_threshold

_POWERS = 2.0 ** np.arange(-40, 65)
_FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0.0], _POWERS])
_ROUNDS = 3
_QUANTILES = 6  # a cell that holds more than one quantile's rows is cut in the next round
_PARTS = 64
_CELLS = max(len(_FIRST_EDGES), _QUANTILES * _PARTS)
_SIGNIFICANT = 3.75  # deviations of noise
MOST_CATEGORIES = 256


@dataclass(frozen=True)
class SurveyCost:
    """Each mechanism has a step for each histogram. Naming categories also costs `delta`."""

    bounds: Mechanism
    categories: Mechanism
    delta: float


def histogram_counts(columns: Sequence[Column]) -> tuple[int, int]:
    """The number of histograms that `survey` releases for bounds, and for categories."""
    numeric, categorical = _unknown(columns)
    return _ROUNDS * len(numeric), len(categorical)


def survey(
    key: PRNGKeyArray,
    columns: Sequence[Column],
    values: Values,
    cost: SurveyCost,
) -> tuple[Column, ...]:
    """Fills in the columns. Guarantee: it reads `values` for no more than `cost`."""
    numeric, categorical = _unknown(columns)
    found: dict[str, Column] = {}
    numeric_key, categorical_key = jax.random.split(key)
    if numeric:
        knots = _knots(numeric_key, [np.asarray(values[c.name]) for c in numeric], cost.bounds)
        found |= {c.name: replace(c, knots=k) for c, k in zip(numeric, knots, strict=True)}
    if categorical:
        coded = [v.folded() for c in categorical if isinstance(v := values[c.name], Coded)]
        names = _categories(categorical_key, coded, cost.categories, cost.delta)
        found |= {c.name: replace(c, categories=n) for c, n in zip(categorical, names, strict=True)}
    return tuple(subdivided(found.get(column.name, column)) for column in columns)


def _unknown(columns: Sequence[Column]) -> tuple[list[Numeric], list[Categorical]]:
    return (
        [c for c in columns if isinstance(c, Numeric) and c.knots is None],
        [c for c in columns if isinstance(c, Categorical) and c.categories is None],
    )


def _categories(
    key: PRNGKeyArray, columns: list[Coded], mechanism: Mechanism, delta: float
) -> list[tuple[str, ...]]:
    """The names that are common enough to give nobody away."""
    counts = [c.counts() for c in columns]
    noisy = np.asarray(release_counts(key, np.concatenate(counts), mechanism))
    threshold = visibility_threshold(mechanism, delta=delta / len(columns))
    parts = np.split(noisy, np.cumsum([len(c) for c in counts])[:-1])
    names = []
    for column, exact, count in zip(columns, counts, parts, strict=True):
        # A name that only held-out rows bear has no cell, whatever its noise.
        visible = np.flatnonzero((count > threshold) & (exact > 0))
        commonest = visible[np.argsort(-count[visible])[:MOST_CATEGORIES]]
        names.append(tuple(sorted(column.names[i] for i in commonest)))
    return names


def _knots(
    key: PRNGKeyArray, columns: list[np.ndarray], mechanism: Mechanism
) -> list[tuple[float, ...]]:
    """The powers of two around well-filled cells, which follow a tail, and some quantiles."""
    ordered = [np.sort(column[~np.isnan(column)]) for column in columns]
    floor = max(_SIGNIFICANT * float(mechanism.noise_multiplier), len(columns[0]) / 500)

    def filled_cells(index: int, edges: list[np.ndarray]) -> list[np.ndarray]:
        """Releases one histogram a column. Returns each one's cells as (low, high, count)."""
        cells = [np.stack([e[:, :-1].ravel(), e[:, 1:].ravel()], axis=1) for e in edges]
        counts = np.zeros((len(columns), _CELLS))
        for row, column, own in zip(counts, ordered, cells, strict=True):
            row[: len(own)] = np.diff(np.searchsorted(column, own))[:, 0]
        noisy = np.asarray(release_counts(jax.random.fold_in(key, index), counts, mechanism))
        counted = [np.column_stack([c, n[: len(c)]]) for c, n in zip(cells, noisy, strict=True)]
        return [own[own[:, 2] > floor] for own in counted]

    leaves = coarse = filled_cells(0, [_FIRST_EDGES[None]] * len(columns))
    for index in range(1, _ROUNDS):
        crowded = [own[own[:, 2] > own[:, 2].sum() / _QUANTILES] for own in leaves]
        edges = [np.linspace(own[:, 0], own[:, 1], _PARTS + 1, axis=1) for own in crowded]
        leaves = list(map(_refined, leaves, filled_cells(index, edges)))
    return [
        tuple(np.union1d(first[:, :2], _quantile_edges(last)).tolist())
        for first, last in zip(coarse, leaves, strict=True)
    ]


def _refined(parents: np.ndarray, children: np.ndarray) -> np.ndarray:
    """Replaces each cell by its filled parts, where those account for most of its rows."""
    inside = (children[:, 0] >= parents[:, :1]) & (children[:, 0] < parents[:, 1:2])
    replaced = inside @ children[:, 2] > parents[:, 2] / 2
    cells = np.vstack([parents[~replaced], children[inside[replaced].any(0)]])
    return cells[np.argsort(cells[:, 0])]


def _quantile_edges(cells: np.ndarray) -> np.ndarray:
    if len(cells) == 0:
        return np.empty(0)
    below = np.cumsum(cells[:, 2])
    holding = np.searchsorted(below, np.arange(_QUANTILES) / _QUANTILES * below[-1])
    edges = np.append(cells[holding, 0], cells[-1, 1])
    # Cells too thin to show usually lie just outside.
    reach = np.ptp(edges) * np.array([0.25, 1.0])
    return np.concatenate([edges[0] - reach * (edges[0] != 0), edges, edges[-1] + reach])
