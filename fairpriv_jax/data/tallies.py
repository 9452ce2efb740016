"""Sorts a column's cells into types, each by its own text alone, and counts them."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairpriv_jax.data.cells import as_arrow, matches, trimmed
from fairpriv_jax.data.numbers import MISSING_NUMBER
from fairpriv_jax.pipeline.kinds import STRETCH, Tally

_MISSING, _FRACTION, _SHORT, _LONG, _DATE, _WORD = range(6)
_LONG_FROM = 10**8  # nine digits

_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)"
_NUMBER = (
    r"[^\w<>≤≥#]{0,3}\d[\d\s.,'’\x{a0}\x{202f}]*(e[-+]?\d+)?[^\w+]{0,2}"  # also $1,200 and 12%
)
_AMOUNT = rf"([a-z]{{3}} |[a-z]{{1,2}}\p{{Sc}})?{_NUMBER}\s?[\pL/²³]{{0,8}}"  # also 12 kg and EUR 5
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_TEXT = (
    r"([a-z]+,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d\d?:\d\d"
    rf"|(\d\d?[- .]*)?{_MONTH}[- .,]*(\d\d?,? )?\d{{2,4}})([ t:].*)?"
    r"|(19|20)\d\d[-/](0[1-9]|1[0-2])"
)


@dataclass(frozen=True)
class TypedCells:
    """Each cell's type, and a key that equal cells of that type share."""

    types: np.ndarray
    keys: np.ndarray
    meant_as_numbers: bool = False  # even with stray words or units, which must then be an error

    @classmethod
    def of(cls, column: pd.Series) -> "TypedCells":
        if column.dtype.kind in "mM":
            return cls(np.where(column.isna(), _MISSING, _DATE), np.zeros(len(column), np.int32))
        is_coded = isinstance(column.dtype, pd.CategoricalDtype)
        if not is_coded and pd.api.types.is_any_real_numeric_dtype(column):
            return cls(*_typed_numbers(column.to_numpy(np.float64, na_value=np.nan)))
        text = as_arrow(column)
        if not is_coded:
            with suppress(pa.ArrowInvalid):
                text[:64].cast(pa.float64())  # a cast that fails is slow
                numbers = np.asarray(text.cast(pa.float64()))
                if np.isnan(numbers).sum() == text.null_count:  # Arrow alone takes -nan for NaN
                    return cls(*_typed_numbers(numbers))
        return _typed_text(pc.dictionary_encode(text.fill_null("")), has_numbers=not is_coded)

    def tally(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        types, keys = self.types[rows], self.keys[rows]
        counts = np.bincount(types, minlength=_WORD + 1).tolist()
        short, long, words = (_distinct(keys[types == own]) for own in (_SHORT, _LONG, _WORD))
        stretches = len(_distinct(short // STRETCH))
        tally = Tally(
            fractions=counts[_FRACTION],
            repeated_integers=counts[_SHORT] + counts[_LONG] - len(short) - len(long),
            stretches=stretches,
            neighbours=len(short) - stretches,
            long_integers=len(long),
            dates=counts[_DATE],
            repeated_words=counts[_WORD] - len(words),
            distinct_words=len(words),
        )
        return np.array(tally, np.int64)


def _typed_numbers(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < 2.0**63)
    whole = np.where(is_whole, numbers, 0).astype(np.int64)
    types = np.full(len(numbers), _FRACTION, np.uint8)
    types[is_whole] = _SHORT
    types[np.abs(whole) >= _LONG_FROM] = _LONG
    types[np.isnan(numbers)] = _MISSING
    (years,) = np.nonzero((whole >= 1900_00_00) & (whole < 2100_00_00))
    month, day = np.divmod(whole[years] % 10_000, 100)
    types[years[(month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)]] = _DATE
    return types, whole.astype(np.int32)  # a long one wraps round, and nearly always stays distinct


def _typed_text(encoded: pa.DictionaryArray, *, has_numbers: bool) -> TypedCells:
    text, codes = pc.utf8_lower(trimmed(encoded.dictionary)), np.asarray(encoded.indices)
    types, keys = np.full(len(text), _WORD, np.uint8), np.arange(len(text), dtype=np.int32)
    if has_numbers:
        types[matches(text, _NUMBER)] = _FRACTION
    types[matches(text, _DATE_TEXT)] = _DATE
    if has_numbers and (is_plain := matches(text, _PLAIN)).any():
        numbers = pc.utf8_ltrim(text.filter(is_plain), "+").cast(pa.float64())
        types[is_plain], keys[is_plain] = _typed_numbers(np.asarray(numbers))
    types[np.asarray(pc.is_in(text, pa.array(MISSING_NUMBER)))] = _MISSING

    is_filled, is_number = types != _MISSING, np.isin(types, [_FRACTION, _SHORT, _LONG])
    sizes, amounts = np.bincount(codes, minlength=len(text)), matches(text, _AMOUNT).sum()
    meant_as_numbers = has_numbers and (
        is_number.sum() > 0.75 * is_filled.sum()
        or sizes @ is_number > 0.5 * (sizes @ is_filled)
        or amounts > max(8, 0.75 * is_filled.sum())
    )
    return TypedCells(types[codes], keys[codes], bool(meant_as_numbers))


def _distinct(keys: np.ndarray) -> np.ndarray:
    """Sorting beats `np.unique`'s hashing here."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=keys[:1] - 1) != 0]
