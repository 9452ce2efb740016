"""Disparate-impact repair (Feldman and others, 2015): one distribution for all groups."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.fairness.stages import Evidence
from fairpriv_jax.model.decisions import Moves


@pytree
class Remapping:
    """Takes each knot to its group's target: linear between knots, and flat beyond them.

    Attributes:
        knots: A rising row of values for each column.
        targets: The value to which each knot goes, by column and group.

    Example:
        >>> halving = fairness.Remapping(np.array([[0.0, 4.0]]), np.array([[[0.0, 4.0], [0, 2]]]))
        >>> rows = fairness.Dataset(np.array([[3.0], [3.0]]), np.array([0, 0]), np.array([0, 1]))
        >>> halving.transform(rows).features.tolist()
        [[3.0], [1.5]]
    """

    knots: Float[Array, "columns knots"]
    targets: Float[Array, "columns groups knots"]

    @jax.jit
    def transform(self, rows: Dataset) -> Dataset:
        def remapped(values: Array, knots: Array, targets: Array) -> Array:
            above = jnp.clip(jnp.searchsorted(knots, values), 1, len(knots) - 1)
            span = knots[above] - knots[above - 1]
            part = jnp.clip((values - knots[above - 1]) / jnp.where(span > 0, span, 1), 0, 1)
            return (1 - part) * targets[rows.groups, above - 1] + part * targets[rows.groups, above]

        features = jax.vmap(remapped, (1, 0, 0), 1)(rows.features, self.knots, self.targets)
        return replace(rows, features=features)

    def for_model(self, groups: int) -> tuple[Moves]:
        knots, targets = (np.asarray(part, np.float32) for part in (self.knots, self.targets))
        return (Moves(knots, targets[:, :groups]),)

    @classmethod
    def joining(cls, columns: list[tuple[np.ndarray, np.ndarray]]) -> "Remapping":
        """From each column's knots and targets, whose lengths may differ."""
        if not columns:
            return cls(np.zeros((0, 2)), np.zeros((0, 1, 2)))  # type: ignore[arg-type]
        size = max(2, *(len(knots) for knots, _ in columns))

        def padded(array: np.ndarray) -> np.ndarray:
            return array[..., np.minimum(np.arange(size), array.shape[-1] - 1)]

        return cls(*(np.stack([padded(a) for a in part]) for part in zip(*columns, strict=True)))  # type: ignore[arg-type]


@pytree
class Repair:
    """A stage before training that gives all groups one distribution, from a histogram a column.

    Attributes:
        level: Each value moves this share of the way to the groups' mean value at the same rank.

    Example:
        >>> groups = np.array([0, 0, 1, 1])
        >>> rows = fairness.Dataset(np.array([[0.0], [1.0], [2.0], [3.0]]), 0 * groups, groups)
        >>> evidence = fairness.Exact(rows, 2, knots=np.arange(4.0)[None])
        >>> fairness.Repair().fit(evidence).transform(rows).features.tolist()  # doctest: +SKIP
        [[1.0], [2.0], [1.0], [2.0]]
    """

    level: Scalar = 1.0
    reads_rows: ClassVar[bool] = False

    def fit(self, evidence: Evidence) -> Remapping:
        _check_level(self.level)
        knots = _checked_knots(evidence)
        middles = (knots[:, 1:] + knots[:, :-1]) / 2

        def nearest(rows: Dataset) -> tuple[Array, Array]:
            cells = jax.vmap(jnp.searchsorted, (0, 1), 1)(middles, rows.features)
            return rows.groups, jnp.where(jnp.isnan(rows.features), knots.shape[1], cells)

        counts, _ = evidence.count(nearest, (evidence.group_count, knots.shape[1]))
        repaired = jax.vmap(_common_values)(knots, counts)
        return Remapping(knots, knots[:, None] + self.level * (repaired - knots[:, None]))


@pytree
class PaperRepair:
    """AIF360's `DisparateImpactRemover` on the rows that it is fitted to, and a map for new ones.

    Buckets are cut over each group's distinct values, whatever their frequencies. Unlike AIF360,
    it keeps the groups apart in a table of under 8 rows.

    It reads rows without noise, so no ε covers the model.

    Attributes:
        level: From 0 for no change to 1 for a full repair.

    Example:
        >>> groups = np.array([0, 0, 1, 1])
        >>> rows = fairness.Dataset(np.array([[0.0], [1.0], [2.0], [3.0]]), 0 * groups, groups)
        >>> fairness.PaperRepair().fit(fairness.Exact(rows, 2)).transform(rows).features.tolist()
        [[0.0], [1.0], [0.0], [1.0]]
    """

    level: float = 1.0
    reads_rows: ClassVar[bool] = True

    def fit(self, evidence: Evidence) -> Remapping:
        _check_level(self.level)
        rows = jax.device_get(evidence.rows())
        members = [rows.groups == group for group in range(evidence.group_count)]
        return Remapping.joining([self._column(column, members) for column in rows.features.T])

    def _column(self, column: np.ndarray, members: list) -> tuple[np.ndarray, np.ndarray]:
        owned = [np.unique(column[member & ~np.isnan(column)]) for member in members]
        if not any(map(len, owned)):
            return np.zeros(1), np.zeros((len(members), 1))
        values = np.unique(np.concatenate(owned))
        places = {g: np.searchsorted(values, own) for g, own in enumerate(owned) if len(own)}
        count = min(map(len, places.values()))
        shares = np.append(0, np.cumsum(np.full(count, 1 / count)))
        edges = {g: np.round(shares * len(own)).astype(int) for g, own in places.items()}
        # Every median here is the lower one.
        medians = [own[(edges[g][:-1] + edges[g][1:] - 1) // 2] for g, own in places.items()]
        common = np.sort(medians, axis=0)[(len(medians) - 1) // 2]
        targets = np.tile(values, (len(members), 1)).astype(float)
        for g, own in places.items():
            moves = np.round((np.repeat(common, np.diff(edges[g])) - own) * self.level).astype(int)
            shifts = values[own + moves] - values[own]
            targets[g] += np.interp(values, values[own], shifts)
            targets[g, own] = values[own + moves]
        return values, targets.clip(values[0], values[-1])


def _check_level(level: Scalar) -> None:
    if isinstance(level, int | float):
        require(0 <= level <= 1, f"A repair's level must be from 0 to 1, not {level:g}.")


def _checked_knots(evidence: Evidence) -> Array:
    require(evidence.knots is not None, "Repair runs before training, and needs knots.")
    return jnp.asarray(evidence.knots, float)


def _common_values(knots: Float[Array, " knots"], counts: Float[Array, "groups knots"]) -> Array:
    """For each group and knot, the mean over all groups of the value at that knot's middle rank."""
    sizes = jnp.maximum(counts.sum(1), 1e-3)
    # The nearest distribution to noisy counts, which leaves empty cells empty.
    shares = jax.vmap(optax.projections.projection_simplex)(counts / sizes[:, None])
    below = jnp.cumsum(shares, axis=1)
    ranks = jnp.clip(below - shares / 2, 1e-6, 1 - 1e-5)
    places = jax.vmap(jnp.searchsorted, (0, None))(below, ranks)
    return jnp.average(knots[places], axis=0, weights=sizes)
