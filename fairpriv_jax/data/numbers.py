"""Reads cells as numbers, under one decimal mark for the whole table.

A cell that could mean two numbers is refused unless the mark is certain. So one more row can turn
a table into an error, but never changes what another row's cells mean.
"""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from fairpriv_jax.data.cells import MISSING, as_text, listed
from fairpriv_jax.errors import require

Mark: TypeAlias = Literal[".", ","]

MISSING_NUMBER = (*MISSING, "na", "n/a", "#n/a", "nan", "null", "none", "-", ".")
_SPACES = " '’\u00a0\u202f"  # these separate thousands under either mark


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_SPACES}]\d{{3}})+)"
    return rf"(?i)[-+−]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)"


_THOUSANDS = {".": ",", ",": "."}
_PATTERNS = {mark: _pattern(mark, thousands) for mark, thousands in _THOUSANDS.items()}


def as_numbers(columns: Sequence[pd.Series], decimal: Mark | None = None) -> dict[str, np.ndarray]:
    """float64 by name, with NaN for a missing cell. Anything else but a number is refused."""
    require(decimal in (None, *_PATTERNS), f"decimal must be '.' or ',', not {decimal!r}.")
    numbers, texts = {}, []
    for column in columns:
        real = _is_real(column)
        numbers[column.name] = np.full(len(column), np.nan)
        numbers[column.name][real] = column[real].to_numpy(np.float64, na_value=np.nan)
        if not real.all():
            texts.append((column[~real] if real.any() else column, ~real))
    mark = decimal or _decimal_mark([text for text, _ in texts])
    for text, where in texts:
        numbers[text.name][where] = _parsed(text, mark)
    return numbers


def _is_real(column: pd.Series) -> np.ndarray:
    """Where a cell is stored as a number, and so has no spelling."""
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        return np.array([isinstance(cell, Real | Decimal) for cell in column], bool)
    return np.full(
        len(column), pd.api.types.is_any_real_numeric_dtype(column) or column.dtype.kind == "b"
    )


def _decimal_mark(columns: list[pd.Series]) -> Mark:
    # Semicolons go with decimal commas, so beside them 1.234 may well be a whole number.
    wary = any(column.attrs.get("delimiter") == ";" for column in columns)
    if not (wary or any(c.astype(str).str.contains(",", regex=False).any() for c in columns)):
        return "."
    examples: dict[str, str] = {}
    for column in columns:
        text = as_text(column.astype(str).drop_duplicates())
        point, comma = (text.str.fullmatch(pattern) for pattern in _PATTERNS.values())
        dotted = point & comma & text.str.contains(".", regex=False)
        signs = {
            ".": point & ~comma,
            ",": comma & ~point,
            "either": point & comma & text.str.contains(",", regex=False),
            "dotted": dotted,
        }
        for mark, found in signs.items():
            if found.any():
                examples.setdefault(mark, f"{column.name!r} has {text[found].iloc[0]!r}")
    marks = examples.keys() & {".", ","}
    if "dotted" in examples and (marks or not wary):
        marks.add(".")
    require(
        len(marks) == 1 or not examples,
        f"The decimal mark is unclear: column {', and '.join(examples.values())}. "
        "Give --decimal . or --decimal ,",
    )
    return "," if "," in marks else "."


def _parsed(column: pd.Series, mark: Mark) -> np.ndarray:
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return _floats(column.astype(str))
    text = as_text(column)
    text = text.mask(text.str.lower().isin(MISSING_NUMBER))
    bad = text[text.notna() & ~text.str.fullmatch(_PATTERNS[mark])].unique()
    require(
        not len(bad),
        f"Column {column.name!r} should hold numbers such as 1234{mark}5, but has "
        f"{listed(bad, 3)}. Correct those cells, give --decimal, --exclude the column, or call it "
        '"categorical" in a schema.',
    )
    digits = text.str.replace(f"[{_THOUSANDS[mark]}{_SPACES}]", "", regex=True)
    return _floats(digits.str.replace(mark, ".").str.replace("−", "-"))


def _floats(text: pd.Series) -> np.ndarray:
    return np.asarray(pa.array(text).cast(pa.float64()))
