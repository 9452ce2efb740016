"""Turns raw values into features. Each row's features depend on that row alone."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.pipeline.rows import Categorical, Coded, Column, Numeric, Rows, Values

_EVEN_KNOTS = 13


def even_knots(low: float, high: float) -> tuple[float, ...]:
    """Knots for a column of which only the bounds are known."""
    return tuple(np.linspace(low, high, _EVEN_KNOTS).tolist())


def width(column: Column) -> int:
    """Features: one a knot, a trend and "missing"; or one a category and "other"."""
    if isinstance(column, Numeric):
        return len(column.knots or ()) + 2
    return len(column.categories or ()) + 1


def is_blind(column: Column) -> bool:
    """Whether the encoding keeps nothing of the column's values."""
    return not (column.knots if isinstance(column, Numeric) else column.categories)


def encode(columns: Sequence[Column], values: Values) -> np.ndarray:
    """The (rows, features) matrix. Each column adds at most 2 to a row's squared norm."""
    first = next(iter(values.values()))
    rows = np.arange(len(first.codes if isinstance(first, Coded) else first))
    features = np.zeros((len(rows), sum(map(width, columns))), np.float32)
    start = 0
    for column in columns:
        block, value = features[:, start : start + width(column)], values[column.name]
        start += block.shape[1]
        match column, value:
            case Categorical(categories=tuple(categories)), Coded() as coded:
                block[rows, coded.recoded(categories)] = 1
            case Numeric(knots=tuple(knots)), np.ndarray() as numbers:
                _fill_numeric(block, knots, numbers)
            case _:
                raise TypeError(f"Column {column.name!r} needs a survey, or has the wrong kind.")
    return features


def _fill_numeric(block: np.ndarray, knots: tuple[float, ...], numbers: np.ndarray) -> None:
    rows, present = np.arange(len(numbers)), ~np.isnan(numbers)
    block[:, -1] = ~present
    if len(knots) >= 2:
        place = np.interp(np.nan_to_num(numbers), knots, np.arange(len(knots)))
        below = np.minimum(place.astype(int), len(knots) - 2)
        block[rows, below] = (below + 1 - place) * present
        block[rows, below + 1] = (place - below) * present
        block[:, -2] = (2 * place / (len(knots) - 1) - 1) * present


def as_dataset(columns: Sequence[Column], rows: Rows) -> Dataset:
    return Dataset(*map(jnp.asarray, (encode(columns, rows.values), rows.labels, rows.groups)))
