"""Finds columns in a DataFrame, and reads their cells as names."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairpriv_jax.data.table_options import Names
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.model import Coded

MISSING = ("", "?")
_PADDED_QUOTE = r'^\s+"(.*)"\s*$'  # after a space, a parser takes quotes for text


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or else the one that differs only in case and separators."""
    if frame.columns.is_unique and name in frame.columns:
        return frame[name]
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
    """Each column once."""
    if names is None:
        return []
    require(np.size(names) <= frame.shape[1], "Give the names of columns, and not their values.")
    parts = split_names(names, map(str, frame.columns))
    return list({(column := find_column(frame, part)).name: column for part in parts}.values())


def split_names(names: Names, known: Iterable[str] = ()) -> list[str]:
    """A comma separates names, unless it is part of a `known` one."""
    whole = {name.casefold() for name in known}
    given = map(str, names if pd.api.types.is_list_like(names) else [names])
    parts = ([name] if name.casefold() in whole else name.split(",") for name in given)
    return [name for part in parts for name in part]


def filled_rows(frame: pd.DataFrame) -> np.ndarray:
    """True for each row that has anything in it."""
    filled = np.zeros(len(frame), bool)
    for _, column in frame.items():
        if not filled.all():
            rest = column[~filled] if filled.any() else column
            present = rest.notna()
            if rest.dtype.kind in "OU":
                present &= ~rest.astype(str).str.strip().isin(MISSING)
            filled[~filled] = present
    return filled


def as_arrow(column: pd.Series) -> pa.Array:
    """Its text, for Arrow's functions, which behave alike under every pandas and string storage."""
    try:
        text = pa.array(column.astype(pd.StringDtype("pyarrow")), pa.large_string())
    except UnicodeError as error:
        raise InputError(
            f"Column {column.name!r} holds bytes that are not text; drop it."
        ) from error
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def plain_text(column: pd.Series) -> pa.Array:
    """Cells of any type, unpadded, with 12.0 as "12" and a missing one as "". It never fails."""
    try:
        cells = pa.array(column.array, from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        text = cells.cast(pa.large_string())
    except (pa.ArrowException, OverflowError, UnicodeError):  # mixed or odd objects
        cells = pa.array([str(cell).encode(errors="replace").decode() for cell in column])
        text = cells.cast(pa.large_string())
    if pa.types.is_float64(cells.type):  # Arrow writes a long whole number with an exponent
        whole = cells.cast(pa.int64(), safe=False)
        exact = pc.equal(whole.cast(pa.float64(), safe=False), cells)
        text = pc.if_else(exact, whole.cast(pa.large_string()), text)
    text = pc.ascii_trim(text.fill_null(""), ' \t"')
    if pc.any(pc.ends_with(text, ".0")).as_py():
        return pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1")
    return text


def trimmed(text: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring(text, '"')).as_py():
        text = pc.replace_substring_regex(text, _PADDED_QUOTE, r"\1")
    return pc.utf8_trim_whitespace(text)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    """Whether each whole cell matches, in RE2's syntax."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def unpadded(text: str) -> str:
    return re.sub(_PADDED_QUOTE, r"\1", text).strip()


def spelled(value: object) -> str:
    """One spelling for a value, from a file or a DataFrame: 1.0 and " 1" are "1"."""
    return re.sub(r"^(-?\d+)[.,]0{0,2}$|^(-?\d+)\.0*$", r"\1\2", unpadded(_composed(str(value))))


def as_names(column: pd.Series) -> Coded:
    if column.dtype.kind == "f":
        column = column + 0.0  # or else -0.0 and 0.0 would be spelled as the first row has it
    codes, distinct = pd.factorize(column.astype(str) if column.dtype == object else column)
    spellings = list(map(spelled, distinct.tolist()))
    names = tuple(sorted(set(spellings).difference(MISSING)))
    return Coded(Coded(codes, tuple(spellings)).recoded(names), names)


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", _composed(name)).casefold()


def _composed(text: str) -> str:
    """An accent may be stored apart from its letter, and a space as one that does not break."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")
