"""Estimates, within the budget, the knots and categories that no schema has given.

Everything returned is a function of noisy counts, on cells that were fixed before the counting.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpriv_jax.model import Categorical, Coded, Column, Numeric, Values
from fairpriv_jax.model.encoding import is_blind, subdivided
from fairpriv_jax.pipeline.budget import BOUNDS_SHARE, CATEGORIES_SHARE, SURVEY_ROUNDS
from fairpriv_jax.pipeline.ledger import Allowance

_POWERS = 2.0 ** np.arange(-40, 65)
_FIRST_EDGES = np.concatenate([-_POWERS[::-1], [0.0], _POWERS])
_QUANTILES = 6
_MOST_CUT, _PARTS = 64, 64  # each round cuts so many cells, into so many parts each
_TIED = 1 / 8  # a last part with this much of its cell holds one value, such as a code
_FIRST_SHARE = 0.5  # of the rounds' budget, since only the first finds the tails
_TAIL_CELLS = 3
_SIGNIFICANT = 3.75  # standard deviations of noise
_THINNEST = 1 / 500  # of the people, in a cell that counts as filled
_ADDRESS = re.compile(r"\S@\S+\.\w")
MOST_CATEGORIES = 256


def survey(
    allowance: Allowance | None, columns: Sequence[Column], values: Values, people: int
) -> tuple[Column, ...]:
    """Fills in the columns, and drops those of which nothing is found.

    Guarantee: `values`, a row for each person, are read only through the allowance. `people` is
    their noisy count.
    """
    numeric = [c for c in columns if isinstance(c, Numeric) and c.knots is None]
    named = [c for c in columns if isinstance(c, Categorical) and c.categories is None]
    found: dict[str, Column] = {}
    if allowance is not None:
        whole = BOUNDS_SHARE * bool(numeric) + CATEGORIES_SHARE * bool(named)
        if numeric:
            numbers = [values[column.name] for column in numeric]
            knots = _knots(allowance, numbers, BOUNDS_SHARE / whole, people)
            found |= {c.name: replace(c, knots=k) for c, k in zip(numeric, knots, strict=True)}
        if named:
            coded = [values[column.name] for column in named]
            names = common_names(allowance, coded, CATEGORIES_SHARE / whole)
            found |= {c.name: replace(c, categories=n) for c, n in zip(named, names, strict=True)}
    filled = (subdivided(found.get(column.name, column)) for column in columns)
    return tuple(column for column in filled if not is_blind(column))


def common_names(
    allowance: Allowance, columns: Sequence[Coded], share: float = 1.0
) -> list[tuple[str, ...]]:
    """Each column's names that are common enough to give nobody away, in lower case.

    An e-mail address is one person's however many rows bear it, so it is never named.
    """
    folded = [column.folded() for column in columns]
    counts = allowance.release_common([column.counts() for column in folded], share)
    names = []
    for column, count in zip(folded, counts, strict=True):
        commonest = np.argsort(-count, kind="stable")[: min(MOST_CATEGORIES, (count > 0).sum())]
        shown = (column.names[index] for index in commonest)
        names.append(tuple(sorted(name for name in shown if not _ADDRESS.search(name))))
    return names


def _knots(
    allowance: Allowance, columns: list[np.ndarray], share: float, people: int
) -> list[tuple[float, ...]]:
    """The powers of two around filled cells, which follow a tail, quantiles and ties."""
    ordered = [np.sort(column[~np.isnan(column)]) for column in columns]

    def counted(edges: list[np.ndarray], own_share: float) -> tuple[list[np.ndarray], float]:
        """Releases a histogram a column, as cells of (low, high, count), with their floor."""
        cells = [np.stack([e[:, :-1].ravel(), e[:, 1:].ravel()], axis=1) for e in edges]
        counts = [
            np.diff(np.searchsorted(column, own))[:, 0]
            for column, own in zip(ordered, cells, strict=True)
        ]
        noisy = allowance.release(counts, share * own_share)
        std = max(allowance.std(len(columns), share * own_share), 2.0)  # discrete noise has a least
        floor = max(_SIGNIFICANT * std, _THINNEST * people)
        return list(map(np.column_stack, zip(cells, noisy, strict=True))), floor

    cells, floor = counted([_FIRST_EDGES[None]] * len(columns), _FIRST_SHARE)
    coarse = [own[_filled_or_tail(own[:, 2], floor)] for own in cells]
    leaves = [own[own[:, 2] > floor] for own in cells]
    for _ in range(1, SURVEY_ROUNDS):
        cut = [_fullest(own) for own in leaves]
        edges = [np.linspace(own[:, 0], own[:, 1], _PARTS + 1, axis=1) for own in cut]
        cells, floor = counted(edges, (1 - _FIRST_SHARE) / (SURVEY_ROUNDS - 1))
        leaves = list(map(_refined, leaves, [own[own[:, 2] > floor] for own in cells]))
    tied = [
        _fullest(parts[parts[:, 2] > np.maximum(floor, _TIED * whole[:, 2].repeat(_PARTS))])[:, 0]
        for whole, parts in zip(cut, cells, strict=True)
    ]
    return [
        tuple(np.unique(np.concatenate([*first[:, :2], _quantile_edges(last), own])).tolist())
        for first, last, own in zip(coarse, leaves, tied, strict=True)
    ]


def _fullest(cells: np.ndarray) -> np.ndarray:
    return cells[np.argsort(-cells[:, 2], kind="stable")[:_MOST_CUT]]


def _filled_or_tail(counts: np.ndarray, floor: float) -> np.ndarray:
    """Cells that pass the floor alone, or that are thin but pass it with their neighbours."""
    is_filled, window = counts > floor, np.ones(_TAIL_CELLS)
    together = np.convolve(np.where(is_filled, 0, counts), window, "valid")
    return is_filled | (np.convolve(together > floor * _TAIL_CELLS**0.5, window) > 0)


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
