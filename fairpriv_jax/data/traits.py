"""Finds people by what they keep: rows that share an identifier share a group, an age and so on.

It needs no header and no shape of cell. It reads the rows exactly, so it may only stop a run.
"""

import math
from collections.abc import Collection
from functools import cache

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from fairpriv_jax.data.cells import plain_text

SCREENED_ROWS = 2_000  # enough to tell a category's values from people
TESTED_ROWS = 200_000  # bounds the time that a column's statistics take
FEWEST_PEOPLE = 20  # statistics cannot tell fewer people from a few categories
SURE = -math.log(1e-12)  # evidence, in nats, that thousands of columns would not reach by chance
MANY_REPEATS = 1_000  # survey weights nearly keep their group, and fewer cannot show the difference
_FEWEST_REPEATS, _FEWEST_TRAITS = 5, 3
_FEW_ROWS = 20  # for each value; with more, as for a country, one trait is no sign of a person
_MOST_WITNESSES = 32
_BANDS = 10  # a witness is cut into so many, or else any function of the column would be a trait


def keeper_of_traits(frame: pd.DataFrame, names: Collection[str], groups: np.ndarray) -> list[str]:
    """Of the columns whose values go with a group and other traits, the one with most values."""
    screened, tested = (some_rows(len(frame), most) for most in (SCREENED_ROWS, TESTED_ROWS))
    witnesses = range(0, frame.shape[1], frame.shape[1] // _MOST_WITNESSES + 1)

    @cache
    def ranks_of(place: int) -> np.ndarray:
        return _ranks(frame.iloc[tested, place])

    def may_keep_its_group(place: int, rows: np.ndarray) -> bool:
        codes = _codes(frame.iloc[rows, place])[0]
        own = _personal(codes)
        within, _, chance = _changes(codes[own], groups[rows][own])
        has_many = codes.max(initial=0) + 1 >= FEWEST_PEOPLE
        return has_many and within.sum() < 3 + 0.1 * chance * len(within)

    sizes = {}
    for place, name in enumerate(map(str, frame.columns)):
        if name in names and all(may_keep_its_group(place, rows) for rows in (screened, tested)):
            ranks, others = ranks_of(place), [ranks_of(own) for own in witnesses if own != place]
            # In a tiled or resampled table every column repeats, so copied rows are no evidence.
            is_copy = pd.DataFrame(np.column_stack([ranks, *others])).duplicated().to_numpy()
            rows = _personal(ranks) & ~is_copy
            traits = [_banded(other)[rows] for other in others]
            if _keeps_traits(ranks[rows], groups[tested][rows], traits):
                sizes[name] = ranks.max()
    return [max(sizes, key=sizes.__getitem__)] if sizes else []


def some_rows(rows: int, most: int) -> np.ndarray:
    if rows <= most:
        return np.arange(rows)
    return np.unique(np.random.default_rng(0).integers(rows, size=most))


def trait_evidence(values: np.ndarray, trait: np.ndarray) -> float:
    """In nats, that equal values share a trait while the next value need not, unlike age bands."""
    within, between, chance = _changes(values, trait)
    if not (_is_kept(within, between, chance) and between.mean() > 0.4 * chance):
        return 0.0
    return -len(within) * math.log(1 - chance)


def _keeps_traits(values: np.ndarray, groups: np.ndarray, traits: list[np.ndarray]) -> bool:
    people = len(np.unique(values))
    if people < FEWEST_PEOPLE or not _is_kept(*_changes(values, groups)):
        return False
    evidence = [trait_evidence(values, trait) for trait in traits]
    if MANY_REPEATS < len(values) - people < _FEW_ROWS * people:
        return max([trait_evidence(values, groups), *evidence]) > SURE
    return sum(own > 0 for own in evidence) >= _FEWEST_TRAITS and sum(evidence) > SURE


def _changes(values: np.ndarray, trait: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Whether the trait changes within a value and to the next, and its chance between any rows."""
    values, trait = values[trait >= 0], trait[trait >= 0]
    order = np.random.default_rng(0).permutation(len(values))  # a file may be sorted by the trait
    order = order[np.argsort(values[order])]
    equal, changes = np.diff(values[order]) == 0, np.diff(trait[order]) != 0
    return (
        changes[equal],
        changes[~equal],
        1 - np.sum((np.bincount(trait) / max(len(trait), 1)) ** 2),
    )


def _is_kept(within: np.ndarray, between: np.ndarray, chance: float) -> bool:
    if len(within) < _FEWEST_REPEATS or len(between) == 0:
        return False
    return within.mean() < 0.04 * chance  # real patients' race: 0.02; Adult's weights: 0.1


def _personal(codes: np.ndarray) -> np.ndarray:
    """A blank, or a value such as "guest" that fills a tenth of the rows, is no one person."""
    return (codes >= 0) & (np.bincount(codes + 1)[codes + 1] <= 0.1 * len(codes))


def _codes(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each cell's place among the distinct values, or −1 if it is blank, and those values."""
    if column.dtype.kind not in "iufmM":
        text = plain_text(column)
        column = pc.if_else(pc.equal(text, ""), None, text).to_pandas()
    codes, values = pd.factorize(column)
    return codes, pd.Series(values)


def _ranks(column: pd.Series) -> np.ndarray:
    """Codes in the values' order, as numbers where they are numbers."""
    codes, values = _codes(column)
    keys = pd.DataFrame({"number": pd.to_numeric(values, errors="coerce"), "cell": values})
    return np.append(np.argsort(keys.sort_values(["number", "cell"]).index), -1)[codes]


def _banded(ranks: np.ndarray) -> np.ndarray:
    return ranks * _BANDS // (ranks.max() + 1) if ranks.max() >= _BANDS else ranks
