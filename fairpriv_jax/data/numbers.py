"""Reads cells as numbers, under one decimal mark for the whole table.

A cell that could mean two numbers is refused unless other cells show the mark and none denies it.
"""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairpriv_jax.data.cells import MISSING, as_arrow, matches, trimmed
from fairpriv_jax.errors import listed, require
from fairpriv_jax.model import Mark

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
    mark, found = decimal or decimal_mark(columns), {}
    for column in columns:
        real = _is_real(column)
        numbers = found[column.name] = np.full(len(column), np.nan)
        if real.any():
            numbers[real] = column[real].to_numpy(np.float64, na_value=np.nan)
        if not real.all():
            numbers[~real] = _parsed(column[~real] if real.any() else column, mark)
    return found


def decimal_mark(columns: Sequence[pd.Series]) -> Mark:
    doubtful = _doubtful(columns, _is_wary(columns))
    distinct = [(column, trimmed(text.unique())) for column, text in doubtful]
    examples = {
        sign: f"{column.name!r} has {text[int(found.argmax())].as_py()!r}"
        for column, text in reversed(distinct)
        for sign, found in _signs(text).items()
        if found.any()
    }
    marks = examples.keys() & {".", ","}
    if "dotted" in examples and (marks or not _is_wary(columns)):
        marks.add(".")
    require(
        len(marks) == 1 or not examples,
        f"The decimal mark is unclear: column {', and '.join(examples.values())}. "
        "Give --decimal . or --decimal ,",
    )
    return "," if "," in marks else "."


def mark_witnesses(columns: Sequence[pd.Series], mark: Mark) -> np.ndarray | None:
    """The rows with a number that shows the mark, or None if no other number needs them."""
    witnesses, is_needed = np.zeros(1, bool), False
    dots_doubted = mark == "," or _is_wary(columns)
    for _, text in _doubtful(columns, dots_doubted):
        encoded = pc.dictionary_encode(text.fill_null(""))
        signs = _signs(trimmed(encoded.dictionary))
        shows = signs[mark] if dots_doubted else signs[mark] | signs["dotted"]
        witnesses = witnesses | shows[np.asarray(encoded.indices)]
        is_needed |= bool((signs["either"] | (signs["dotted"] & dots_doubted)).any())
    return witnesses if is_needed else None


def _is_real(column: pd.Series) -> np.ndarray:
    """Where a cell is stored as a number, and so has no spelling."""
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        return np.array([isinstance(cell, Real | Decimal) for cell in column], bool)
    return np.full(
        len(column), pd.api.types.is_any_real_numeric_dtype(column) or column.dtype.kind == "b"
    )


def _is_wary(columns: Sequence[pd.Series]) -> bool:
    """Semicolons go with decimal commas, so beside them 1.234 may well be a whole number."""
    return bool(columns) and columns[0].attrs.get("delimiter") == ";"


def _doubtful(columns: Sequence[pd.Series], dots_doubted: bool) -> list[tuple[pd.Series, pa.Array]]:
    """Each column's spelled cells, unless nothing in the table suggests a decimal comma."""
    texts = [
        (column, pc.if_else(real, None, as_arrow(column)) if real.any() else as_arrow(column))
        for column in columns
        if not (real := _is_real(column)).all()
    ]
    has_comma = (pc.any(pc.match_substring(text, ",")).as_py() for _, text in texts)
    return texts if dots_doubted or any(has_comma) else []


def _signs(text: pa.Array) -> dict[str, np.ndarray]:
    """The cells that only one mark can read, and those that either reads differently."""
    point, comma = (matches(text, pattern) for pattern in _PATTERNS.values())
    return {
        ".": point & ~comma,
        ",": comma & ~point,
        "either": point & comma & matches(text, ".*,.*"),
        "dotted": point & comma & matches(text, r".*\..*"),
    }


def _parsed(column: pd.Series, mark: Mark) -> np.ndarray:
    text = as_arrow(column)
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            return np.asarray(text.cast(pa.float64()))
    text = trimmed(text)
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(MISSING_NUMBER)), None, text)
    bad = text.filter(~matches(text, _PATTERNS[mark])).drop_null().unique()
    require(
        not len(bad),
        f"Column {column.name!r} should hold numbers such as 1234{mark}5, but has "
        f"{listed(bad[:1000].to_pylist(), 3)}. Correct those cells, give --decimal, or name the "
        "column in --exclude or --categorical.",
    )
    digits = pc.replace_substring_regex(text, f"[{_THOUSANDS[mark]}{_SPACES}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, mark, "."), "−", "-")
    return np.asarray(digits.cast(pa.float64()))
