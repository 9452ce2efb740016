"""Guesses what a column holds, when no schema says."""

import re
from enum import StrEnum

import numpy as np
import pandas as pd

from fairpriv_jax.data.cells import as_text
from fairpriv_jax.data.numbers import MISSING_NUMBER


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    IDENTIFIER = "identifiers"
    TEXT = "names or free text"
    DATE = "dates or times"
    EMPTY = "empty"


FEATURE_KINDS = Kind.NUMERIC, Kind.CATEGORICAL

_SAMPLE = 20_000  # cells that are matched against patterns
_NUMBER = r"[^\w]{0,3}\d[\d\s.,'’\x{a0}\x{202f}]*([eE][-+]?\d+)?[^\w+]{0,2}"  # also $1,200 and 12%
_AMOUNT = rf"([A-Z]{{3}} )?{_NUMBER}\s?\pL{{0,8}}"  # also 12 kg and EUR 5
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d\d?:\d\d"
    rf"|\d\d?[- .]+{_MONTH}[- .,]+\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}})([ T:].*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
)
_IDENTIFYING_WORDS = {"id", "uid", "uuid", "guid", "key", "ssn", "phone", "iban", "identifier"}


def kind_of(column: pd.Series, *, identifiers: bool = True) -> Kind:
    """Without `identifiers`, one of those counts as the numbers or text that it is made of."""
    filled = column.dropna()
    sample = as_text(filled.iloc[:: len(filled) // _SAMPLE + 1]).str.replace(
        r"\.0$", "", regex=True
    )
    sample = sample[~sample.str.lower().isin(MISSING_NUMBER)]
    if sample.empty:
        return Kind.EMPTY
    if column.dtype.kind in "mM" or sample.str.fullmatch(_DATE).mean() > 0.9:
        return Kind.DATE
    if identifiers and _is_identifier(str(column.name), filled, sample):
        return Kind.IDENTIFIER
    if not isinstance(column.dtype, pd.CategoricalDtype) and _looks_numeric(sample):
        return Kind.NUMERIC
    scattered = sample.nunique() > max(len(sample) / 2, 50) and _distinct_share(filled) > 0.5
    return Kind.TEXT if scattered else Kind.CATEGORICAL


def _looks_numeric(sample: pd.Series) -> bool:
    """True even with stray words or units, which must be an error and not a set of categories."""
    distinct = sample.drop_duplicates()
    amounts = distinct.str.fullmatch(_AMOUNT)
    return bool(
        sample.str.fullmatch(_NUMBER).mean() > 0.5
        or distinct.str.fullmatch(_NUMBER).mean() > 0.75
        or (amounts.sum() > 20 and amounts.mean() > 0.75)
    )


def _is_identifier(name: str, filled: pd.Series, sample: pd.Series) -> bool:
    """By its name and many values, or as distinct integers that count up or are long and alike."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    if re.fullmatch(r"Unnamed: \d+", name) or (
        words
        and words[-1].lower() in _IDENTIFYING_WORDS
        and sample.nunique() > max(len(sample) / 20, 50)
    ):
        return True
    if not sample.str.fullmatch(r"\d+").all() or sample.nunique() < 0.98 * len(sample):
        return False
    digits, numbers = sample.str.len(), sample.to_numpy(float)
    counting = np.ptp(numbers) < 3 * len(filled)
    return bool(
        (counting or digits.min() >= max(digits.max() - 1, 8)) and _distinct_share(filled) > 0.98
    )


def _distinct_share(filled: pd.Series) -> float:
    return (filled.astype(str) if filled.dtype == object else filled).nunique() / len(filled)
