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
_NUMBER = (
    r"[^\w<>≤≥#]{0,3}\d[\d\s.,'’\x{a0}\x{202f}]*([eE][-+]?\d+)?[^\w+]{0,2}"  # also $1,200 and 12%
)
_AMOUNT = rf"([A-Z]{{3}} |[A-Z]{{1,2}}\p{{Sc}})?{_NUMBER}\s?[\pL/²³]{{0,8}}"  # also 12 kg and EUR 5
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(?i)([a-z]+,? )?(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})|\d\d?:\d\d"
    rf"|(\d\d?[- .]*)?{_MONTH}[- .,]*(\d\d?,? )?\d{{2,4}})([ T:].*)?"
    r"|(19|20)\d\d([-/](0[1-9]|1[0-2])|(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))"
)
# "paid" and "lipid" are no identifiers, but "custid" is.
_IDENTIFYING_NAME = (
    r"(^| )(p?id|u?uid|guid|key|ssn|iban|identifier|no|nr|number)$|[^aeioubclpv ]id$(?<!grid)"
)


def kind_of(column: pd.Series, *, identifiers: bool = True) -> Kind:
    """Without `identifiers`, one of those counts as the numbers or text that it is made of."""
    filled = column.dropna()
    places = np.random.default_rng(0).choice(len(filled), min(len(filled), _SAMPLE), replace=False)
    sample = as_text(filled.iloc[places]).str.removesuffix(".0")
    sample = sample[~sample.str.lower().isin(MISSING_NUMBER)]
    distinct = sample.drop_duplicates()
    if sample.empty:
        return Kind.EMPTY
    if column.dtype.kind in "mM" or distinct.str.fullmatch(_DATE).mean() > 0.75:
        return Kind.DATE
    if identifiers and _is_identifier(str(column.name), filled, len(sample), distinct):
        return Kind.IDENTIFIER
    if not isinstance(column.dtype, pd.CategoricalDtype) and _looks_numeric(sample, distinct):
        return Kind.NUMERIC
    if len(distinct) > 50 and _distinct_share(filled) > (0.1 if len(distinct) > 200 else 0.5):
        return Kind.TEXT if distinct.str.contains(" ").mean() > 0.2 else Kind.IDENTIFIER
    return Kind.CATEGORICAL


def _looks_numeric(sample: pd.Series, distinct: pd.Series) -> bool:
    """True even with stray words or units, which must be an error and not a set of categories."""
    numbers, amounts = distinct.str.fullmatch(_NUMBER), distinct.str.fullmatch(_AMOUNT)
    return bool(
        numbers.mean() > 0.75
        or sample.isin(distinct[numbers]).mean() > 0.5
        or (amounts.sum() > 8 and amounts.mean() > 0.75)
    )


def _is_identifier(name: str, filled: pd.Series, sampled: int, distinct: pd.Series) -> bool:
    """By its name and many values, or as distinct integers that count up or are long and alike."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if re.fullmatch(r"Unnamed: \d+", name):
        return True
    if len(distinct) <= max(sampled / 20, 50) or distinct.str.fullmatch(r"-?\d*[.,]\d+").any():
        return False
    if re.search(_IDENTIFYING_NAME, words):
        return True
    digits = distinct.str.replace(r"^\+|[ ()-]", "", regex=True)
    if len(distinct) < 0.98 * sampled or not digits.str.fullmatch(r"\d+").all():
        return False
    counting = np.ptp(digits.to_numpy(float)) < 3 * len(filled)
    lengths = digits.str.len()
    return bool(
        (counting or lengths.min() == lengths.max() >= 8) and _distinct_share(filled) > 0.98
    )


def _distinct_share(filled: pd.Series) -> float:
    return (filled.astype(str) if filled.dtype == object else filled).nunique() / len(filled)
