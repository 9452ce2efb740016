"""Finds columns in a DataFrame, and reads their cells as names."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import Coded

Names: TypeAlias = str | Sequence[str]
"""Column names: a list, or one string with commas between them."""

MISSING = ("", "?")
_PADDED_QUOTE = r'^\s+"(.*)"\s*$'  # after a space, a parser takes quotes for text


def listed(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, for a message."""
    values = list(values)
    quoted = ", ".join(repr(str(value)[:40]) for value in values[:most])
    return quoted + f" and {len(values) - most:,} more" * (len(values) > most)


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or else the one that differs only in case and separators."""
    names = list(map(str, frame.columns))
    places = [i for i, found in enumerate(names) if found == name]
    places = places or [i for i, found in enumerate(names) if _loose(found) == _loose(name)]
    if not places:
        by_spelling = {_loose(found): found for found in names}
        near = [by_spelling[n] for n in difflib.get_close_matches(_loose(name), by_spelling)]
        hint = f"Did you mean {listed(near)}?" if near else f"The columns are {listed(names)}."
        raise InputError(f"There is no column {name!r}. {hint}")
    require(len(places) == 1, f"{len(places)} columns are named {name!r}; rename all but one.")
    return frame.iloc[:, places[0]].rename(names[places[0]])


def find_columns(frame: pd.DataFrame, names: Names | None) -> list[pd.Series]:
    """Each column once. A comma separates names, unless it is part of one."""
    if names is None:
        return []
    require(np.size(names) <= frame.shape[1], "Give the names of columns, and not their values.")
    known = set(map(str, frame.columns))
    given = map(str, names if pd.api.types.is_list_like(names) else [names])
    parts = [part for name in given for part in ([name] if name in known else name.split(","))]
    return list({(column := find_column(frame, part)).name: column for part in parts}.values())


def filled_rows(frame: pd.DataFrame) -> np.ndarray:
    """True for each row that has anything in it."""
    filled = np.zeros(len(frame), bool)
    for _, column in frame.items():
        if not filled.all():
            rest = column[~filled] if filled.any() else column
            present = rest.notna()
            if rest.dtype.kind == "O":
                present &= ~rest.astype(str).str.strip().isin(MISSING)
            filled[~filled] = present
    return filled


def as_text(column: pd.Series) -> pd.Series:
    try:
        text = column.astype(str)
    except UnicodeDecodeError as error:
        raise InputError(
            f"Column {column.name!r} holds bytes that are not text; drop it."
        ) from error
    return text.str.replace(_PADDED_QUOTE, r"\1", regex=True).str.strip()


def unpadded(text: str) -> str:
    return re.sub(_PADDED_QUOTE, r"\1", text).strip()


def spelled(value: object) -> str:
    """One spelling for a value, from a file or a DataFrame: 1.0 and " 1" are "1"."""
    return re.sub(r"^(-?\d+)[.,]0{0,2}$|^(-?\d+)\.0*$", r"\1\2", unpadded(_composed(str(value))))


def as_names(column: pd.Series) -> Coded:
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    spellings = list(map(spelled, distinct.tolist()))
    names = tuple(sorted(set(spellings).difference(MISSING)))
    return Coded(Coded(codes, tuple(spellings)).recoded(names), names)


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", _composed(name)).casefold()


def _composed(text: str) -> str:
    """An accent may be stored apart from its letter."""
    return unicodedata.normalize("NFC", text)
