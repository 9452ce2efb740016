"""Tells what a column holds from counts of its cells, which may be noisy."""

import re
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from fairpriv_jax.model import Categorical, Column, Numeric
from fairpriv_jax.pipeline.rows import Undeclared


class Kind(StrEnum):
    NUMERIC = "numeric"
    CATEGORICAL = "categorical"
    IDENTIFIER = "identifiers"
    TEXT = "codes, names or free text"
    DATE = "dates or times"
    EMPTY = "empty"


class Tally(NamedTuple):
    """A column's filled cells. One more row adds 1 to at most one of these, and moves no other.

    That holds since the count of distinct values, or of stretches, rises by 0 or 1.
    """

    fractions: int  # and any other number that is no plain integer
    repeated_integers: int
    stretches: int  # of `STRETCH` consecutive integers, that hold a short one
    neighbours: int  # further distinct integers in those stretches
    long_integers: int  # distinct ones
    dates: int
    repeated_words: int
    distinct_words: int


STRETCH = 16
_MOST_CODES = 50  # a column with no more distinct values is no identifier
# "paid" and "lipid" are no identifiers, but "custid" is.
_IDENTIFYING_NAME = (
    r"(^| )(p?id|u?uid|guid|key|ssn|iban|identifier|no|nr|nbr|number)$"
    r"|[^aeioubclpv ]id$(?<!grid)"
)


def kind_of(column: Undeclared, counts: np.ndarray, std: float = 0.0) -> Kind:
    """From a `Tally`'s counts, whose noise has the standard deviation `std`."""
    tally = Tally(*np.where(counts > 2 * std, counts, 0))
    filled, words = sum(tally), tally.repeated_words + tally.distinct_words
    if not column.chosen:
        if max(tally) <= 3 * std:
            return Kind.EMPTY
        if tally.dates > 0.75 * filled:
            return Kind.DATE
        if _is_identifier(column.name, tally):
            return Kind.IDENTIFIER
    if filled - words - tally.dates > 2 * (words + tally.dates):
        return Kind.NUMERIC
    # Under two rows a value, or under ten where there are hundreds.
    most = (0.1 if tally.distinct_words > 200 else 0.5) * filled
    is_text = tally.distinct_words > max(most, _MOST_CODES, 4 * std)
    return Kind.TEXT if is_text and not column.chosen else Kind.CATEGORICAL


def as_feature(name: str, kind: Kind) -> Column | None:
    if kind is Kind.NUMERIC:
        return Numeric(name)
    return Categorical(name) if kind is Kind.CATEGORICAL else None


def _is_identifier(name: str, tally: Tally) -> bool:
    """By its name and many values, or as distinct integers that count up or are long."""
    if re.fullmatch(r"Unnamed: \d+", name):  # pandas' name for a saved index
        return True
    filled = sum(tally)
    integers = tally.stretches + tally.neighbours + tally.long_integers
    if integers + tally.distinct_words <= max(filled / 20, _MOST_CODES):
        return False
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
    if re.search(_IDENTIFYING_NAME, words) and tally.fractions < filled / 2:
        return True
    # Amounts as dense as this would repeat by chance.
    counts_up = tally.neighbours > 0.7 * filled
    return integers > 0.98 * filled and (counts_up or tally.long_integers > 0.95 * filled)
