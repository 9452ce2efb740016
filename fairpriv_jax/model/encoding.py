"""Turns raw values into places. Each row's depend on that row alone.

A place is a category's index, or a fractional position among a numeric column's knots. It is NaN
for a missing or unlisted value.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpriv_jax.model.layout import Categorical, Coded, Column, Numeric, Values

INTERVALS = 256  # between a numeric column's knots


def knots_between(low: float, high: float) -> tuple[float, ...]:
    """Knots for known bounds. They crowd the low end, as most amounts and counts do."""
    return tuple((low + (high - low) * np.linspace(0, 1, INTERVALS + 1) ** 2).tolist())


def subdivided(column: Column) -> Column:
    """Spreads the full number of knots evenly over the gaps between a column's own."""
    if not isinstance(column, Numeric) or is_blind(column):
        return column
    knots = np.array(column.knots)
    places = np.rint(np.linspace(0, INTERVALS, len(knots)))  # whole, so that its own stay knots
    return replace(column, knots=tuple(np.interp(np.arange(INTERVALS + 1), places, knots).tolist()))


def cell_count(column: Column) -> int:
    """One for each knot or category, and a last one for a missing or unlisted value."""
    if isinstance(column, Numeric):
        return max(len(column.knots or ()), 1) + 1
    return len(column.categories or ()) + 1


def is_blind(column: Column) -> bool:
    """Whether the encoding keeps nothing of the column's values."""
    return cell_count(column) == (2 if isinstance(column, Numeric) else 1)


def stage_columns(columns: Sequence[Column]) -> list[int]:
    """The indices of those that fairness stages see."""
    return [i for i, c in enumerate(columns) if isinstance(c, Numeric) and not is_blind(c)]


def encode(columns: Sequence[Column], values: Values, places: np.ndarray) -> np.ndarray:
    """Writes each row's place in each column at the top left of `places`, and returns that."""
    for index, column in enumerate(columns):
        own = places_in(column, values[column.name])
        places[: len(own), index] = own
    return places


def places_in(column: Column, value: np.ndarray | Coded) -> np.ndarray:
    match column, value:
        case Categorical(categories=tuple(categories)), Coded() as coded:
            codes = Coded(np.arange(-1, len(coded.names)), coded.names).recoded(categories)
            return np.where(codes < 0, np.nan, codes).astype(np.float32)[coded.codes + 1]
        case Numeric(knots=tuple(knots)), np.ndarray() as numbers:
            places = np.interp(numbers, knots or (0.0,), np.arange(len(knots) or 1))
            return np.where(np.isnan(numbers), np.nan, places)
    raise TypeError(f"Column {column.name!r} needs a survey, or has the wrong kind.")
