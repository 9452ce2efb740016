"""Reads the label and the group, which every row must have."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairpriv_jax.data.cells import as_names, listed, spelled
from fairpriv_jax.data.limits import MOST_GROUPS
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import Coded, LabelValue

CROSS = " & "
_MISSING_NAMES = {"NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"}


def label_values(column: pd.Series, positive: object) -> tuple[LabelValue, LabelValue]:
    """The negative value and the positive one, as the table holds them."""
    labels = role_values([column])
    require(
        len(labels.names) == 2,
        f"The label {column.name!r} must have two values, but has {len(labels.names):,}: "
        f"{listed(labels.names)}. Choose or make a yes-or-no column.",
    )
    require(
        positive is not None,
        f"Give --positive, the favourable one of the label's values {listed(labels.names)}.",
    )
    is_positive = labels.codes == place_of(positive, labels.names, f"The label {column.name!r}")
    return _own_value(column[~is_positive]), _own_value(column[is_positive])


def group_names(columns: Sequence[pd.Series]) -> tuple[str, ...]:
    names = role_values(columns).names
    require(
        2 <= len(names) <= MOST_GROUPS,
        f"The group {_title(columns)!r} must have 2 to {MOST_GROUPS} values, but has "
        f"{len(names):,}: {listed(names)}.",
    )
    return names


def place_of(value: object, names: tuple[str, ...], owner: str) -> int:
    (place,) = Coded(np.zeros(1, int), (spelled(value),)).recoded(names)
    require(place >= 0, f"{owner} has no value {str(value)!r}; its values are {listed(names)}.")
    return int(place)


def role_indices(columns: Sequence[pd.Series], names: tuple[str, ...]) -> np.ndarray:
    found = role_values(columns)
    indices = found.recoded(names)
    unknown = [found.names[code] for code in np.unique(found.codes[indices < 0])]
    require(
        not unknown,
        f"Column {_title(columns)!r} has {listed(unknown)}, where the model knows {listed(names)}.",
    )
    return indices


def role_values(columns: Sequence[pd.Series]) -> Coded:
    """Each row's value, or its combination of values if there are several columns."""
    crossed, *others = map(_complete, columns)
    for other in others:
        width = len(other.names)
        codes, pairs = pd.factorize(crossed.codes.astype(np.int64) * width + other.codes, sort=True)
        names = (crossed.names[pair // width] + CROSS + other.names[pair % width] for pair in pairs)
        crossed = Coded(codes, tuple(names))
    return crossed


def _complete(column: pd.Series) -> Coded:
    """Values that differ only in case are one, under their commonest spelling."""
    coded = as_names(column)
    missing = np.array([*(name in _MISSING_NAMES for name in coded.names), True])[coded.codes]
    if missing.any():
        raise InputError(
            f"Column {column.name!r} is empty or NA in {missing.sum():,} rows, first in data row "
            f"{missing.argmax() + 1}; fill or remove them, or rename NA if it is a real value."
        )
    rarest_first = (coded.names[i] for i in np.argsort(coded.counts(), kind="stable"))
    commonest, folded = {name.casefold(): name for name in rarest_first}, coded.folded()
    return Coded(folded.codes, tuple(commonest[name] for name in folded.names))


def _own_value(cells: pd.Series) -> LabelValue:
    """The commonest spelling, so no one row's, in a type that JSON keeps."""
    value = np.asarray(cells.value_counts().idxmax()).item()
    return value if isinstance(value, int | float) else str(value).strip()


def _title(columns: Sequence[pd.Series]) -> str:
    return CROSS.join(column.name for column in columns)
