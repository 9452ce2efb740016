"""Finds a column in a DataFrame, and reads its cells as numbers or as names."""

import difflib
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import Coded

_MISSING = ("", "?")
_MISSING_NUMBER = (*_MISSING, "na", "n/a", "#n/a", "nan", "null", "none", "-", ".")
_NUMBER_LIKE = r"[^\w]{0,3}\d[\d\s.,']*[%)\x22]?"  # also 1,5 and $1,200 and 12%


def listed(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, for a message."""
    quoted = [repr(str(value)[:40]) for value in values]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))


def find_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of that name, or else the one that differs only in case and separators."""
    names = [str(column) for column in frame.columns]
    places = [i for i, found in enumerate(names) if found == name]
    places = places or [i for i, found in enumerate(names) if _loose(found) == _loose(name)]
    if not places:
        near = difflib.get_close_matches(name, names)
        hint = f"Did you mean {listed(near)}?" if near else f"The columns are {listed(names)}."
        raise InputError(f"There is no column {name!r}. {hint}")
    require(len(places) == 1, f"{len(places)} columns are named {name!r}; rename all but one.")
    return frame.iloc[:, places[0]].rename(names[places[0]])


def spelled(value: object) -> str:
    """One spelling for a value, from a file or a DataFrame: 1.0 and " 1" are "1"."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip())


def as_names(column: pd.Series) -> Coded:
    codes, distinct = pd.factorize(column)
    spellings = tuple(map(spelled, distinct))
    names = tuple(sorted(set(spellings).difference(_MISSING)))
    return Coded(Coded(codes, spellings).recoded(names), names)


def as_numbers(column: pd.Series) -> np.ndarray:
    """float64, with NaN for a missing cell. Anything else that is not a number is refused."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, text = _distinct_text(column)
    numbers = pd.to_numeric(text, errors="coerce").to_numpy(np.float64)
    bad = text[np.isnan(numbers) & ~text.str.lower().isin(_MISSING_NUMBER)]
    require(
        bad.empty,
        f"Column {column.name!r} should hold numbers such as 1234.5, but has {listed(bad, 3)}. "
        'Correct those cells, or call the column "categorical" in a schema.',
    )
    return np.append(numbers, np.nan)[codes]


def looks_numeric(column: pd.Series) -> bool:
    """Whether most filled cells look like numbers, so that a stray word is an error."""
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return False
    if pd.api.types.is_numeric_dtype(column):
        return True
    codes, text = _distinct_text(column)
    filled = Coded(codes, tuple(text)).counts() * ~text.str.lower().isin(_MISSING_NUMBER)
    numeric = pd.to_numeric(text, errors="coerce").notna() | text.str.fullmatch(_NUMBER_LIKE)
    return bool(filled @ numeric > filled.sum() / 2)


def _distinct_text(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    codes, distinct = pd.factorize(column)
    return codes, pd.Series(distinct, dtype=str).str.strip()


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", name).casefold()
