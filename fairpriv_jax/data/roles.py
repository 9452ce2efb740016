"""Reads the label, the group and the person of each row."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairpriv_jax.data.cells import as_arrow, as_names, matches, spelled, split_names, trimmed
from fairpriv_jax.data.limits import MOST_GROUPS
from fairpriv_jax.data.numbers import MISSING_NUMBER
from fairpriv_jax.data.table_options import Names
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.model import Coded, LabelValue

CROSS = " & "
_NO_LABEL = {"NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"}
_NO_GROUP = set(MISSING_NUMBER) - {"none"}  # "none" is an answer, as for a religion


def label_values(column: pd.Series, positive: object) -> tuple[LabelValue, LabelValue]:
    """The negative value and the positive one, as the table most often spells them."""
    labels = _labels(column)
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
    negative, positive = (
        column[own].value_counts().idxmax() for own in (~is_positive, is_positive)
    )
    return as_label(negative), as_label(positive)


def label_indices(column: pd.Series, values: Iterable[object]) -> np.ndarray:
    found, names = _labels(column), tuple(map(spelled, values))
    indices = found.recoded(names)
    unknown = [found.names[code] for code in np.unique(found.codes[indices < 0])]
    require(
        not unknown,
        f"Column {column.name!r} has {listed(unknown)}, where the model knows {listed(names)}.",
    )
    return indices


def spellings(labels: pd.Series) -> Counter[str]:
    """How often each is used, as JSON, in which `true` and `1` differ."""
    is_mixed = labels.dtype == object  # counted as they are, those two would take the first's type
    counts: Counter[str] = Counter()
    for value, count in (labels.map(_as_json) if is_mixed else labels).value_counts().items():
        counts[value if is_mixed else _as_json(value)] += count
    return counts


def _as_json(value: object) -> str:
    """1.0 is written as 1, since one row can turn a column into floats."""
    own = as_label(value)
    return json.dumps(int(own) if isinstance(own, float) and own.is_integer() else own)


def as_label(value: object) -> LabelValue:
    """In a type that JSON keeps."""
    value = np.asarray(value).item()
    return value if isinstance(value, int | float) else str(value).strip()


def crossed(columns: Sequence[pd.Series]) -> Coded:
    """Each row's value, or its combination of values if there are several columns."""
    joined, *others = map(_one_spelling, columns)
    for other in others:
        width, known = len(other.names), (joined.codes >= 0) & (other.codes >= 0)
        codes = np.full(len(known), -1)
        codes[known], pairs = pd.factorize(
            joined.codes[known].astype(np.int64) * width + other.codes[known], sort=True
        )
        names = (joined.names[pair // width] + CROSS + other.names[pair % width] for pair in pairs)
        joined = Coded(codes, tuple(names))
    return joined


def typed_groups(names: Names) -> list[str]:
    """Commas split a lone text, and not a list of several. The rows have no say in that."""
    return list(map(str, names)) if np.size(names) > 1 else split_names(names)


def real_groups(found: Coded, declared: Sequence[str]) -> tuple[str, ...]:
    """The names, less any such as `n/a` that stands for none, unless the user declared it."""
    vouched = {name.casefold() for name in declared}
    return tuple(
        name
        for name in found.names
        if name.casefold() in vouched or _NO_GROUP.isdisjoint(name.casefold().split(CROSS))
    )


def check_groups(columns: Sequence[str], names: Sequence[str]) -> None:
    require(
        2 <= len(names) <= MOST_GROUPS,
        f"The group {CROSS.join(columns)!r} must have 2 to {MOST_GROUPS} values, but has "
        f"{len(names):,}: {listed(names)}.",
    )


def people(column: pd.Series) -> np.ndarray:
    """An index for each row's person, whatever the case, padding or leading zeros of their name."""
    text = pc.utf8_lower(trimmed(as_arrow(column).fill_null("")))
    missing = np.asarray(pc.is_in(text, pa.array(sorted(_NO_GROUP))))
    _refuse_missing(column, missing, "say whose they are, or remove them")
    require(
        column.dtype.kind == "f" or not matches(text, r"\d(\.\d+)?e\+\d+").any(),
        f"Column {column.name!r} has numbers such as 1.2E+15, which a spreadsheet has rounded. "
        "Save it as text.",
    )
    text = pc.replace_substring_regex(text, r"^0*(\d+)(\.0*)?$", r"\1")
    return np.asarray(pc.dictionary_encode(text).indices)


def place_of(value: object, names: tuple[str, ...], owner: str) -> int:
    (place,) = Coded(np.zeros(1, int), (spelled(value),)).recoded(names)
    require(place >= 0, f"{owner} has no value {str(value)!r}; its values are {listed(names)}.")
    return int(place)


def _labels(column: pd.Series) -> Coded:
    coded = _one_spelling(column)
    missing = np.array([*(name in _NO_LABEL for name in coded.names), True])[coded.codes]
    _refuse_missing(column, missing, "fill or remove them, or rename NA if it is a real value")
    return coded


def _refuse_missing(column: pd.Series, missing: np.ndarray, remedy: str) -> None:
    if missing.any():
        raise InputError(
            f"Column {column.name!r} is empty or NA in {missing.sum():,} rows, first in data row "
            f"{missing.argmax() + 1}; {remedy}."
        )


def _one_spelling(column: pd.Series) -> Coded:
    """Values that differ only in case are one, under their commonest spelling."""
    coded = as_names(column)
    rarest_first = (coded.names[i] for i in np.argsort(coded.counts(), kind="stable"))
    commonest, folded = {name.casefold(): name for name in rarest_first}, coded.folded()
    return Coded(folded.codes, tuple(commonest[name] for name in folded.names))
