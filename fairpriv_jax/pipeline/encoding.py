"""Turns raw values into places in a scorecard's table. Each row's depend on that row alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.pipeline.rows import Categorical, Coded, Column, Numeric, Rows, Values

INTERVALS = 256  # between a numeric column's knots


def knots_between(low: float, high: float) -> tuple[float, ...]:
    """Knots for known bounds. They crowd the low end, as most amounts and counts do."""
    return tuple((low + (high - low) * np.linspace(0, 1, INTERVALS + 1) ** 2).tolist())


def subdivided(column: Column) -> Column:
    """Spreads the full number of knots evenly over the gaps between a column's own."""
    if not isinstance(column, Numeric) or is_blind(column):
        return column
    knots = np.array(column.knots)
    places = np.linspace(0, len(knots) - 1, INTERVALS + 1)
    return replace(column, knots=tuple(np.interp(places, np.arange(len(knots)), knots).tolist()))


def cell_count(column: Column) -> int:
    """One for each knot or category, and a last one for a missing or unlisted value."""
    return (
        len(column.knots or (0.0,) if isinstance(column, Numeric) else column.categories or ()) + 1
    )


def is_blind(column: Column) -> bool:
    """Whether the encoding keeps nothing of the column's values."""
    return cell_count(column) == (2 if isinstance(column, Numeric) else 1)


def encode(columns: Sequence[Column], values: Values) -> np.ndarray:
    """Each row's place in each column."""
    return np.stack([_places(column, values[column.name]) for column in columns], axis=1)


def as_dataset(columns: Sequence[Column], rows: Rows) -> Dataset:
    labels, groups = (np.asarray(codes, np.int32) for codes in (rows.labels, rows.groups))
    return Dataset(encode(columns, rows.values), labels, groups)  # type: ignore[arg-type]


def _places(column: Column, value: np.ndarray | Coded) -> np.ndarray:
    match column, value:
        case Categorical(categories=tuple(categories)), Coded() as coded:
            codes = coded.recoded(categories)
            return np.where(codes < 0, np.nan, codes).astype(np.float32)
        case Numeric(knots=tuple(knots)), np.ndarray() as numbers:
            places = np.interp(numbers, knots or (0.0,), np.arange(len(knots) or 1))
            return np.where(np.isnan(numbers), np.nan, places).astype(np.float32)
    raise TypeError(f"Column {column.name!r} needs a survey, or has the wrong kind.")
