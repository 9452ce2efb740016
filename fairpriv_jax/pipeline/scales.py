"""How each column's rows are spread, from one noisy histogram a column."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairpriv_jax.model import Column, Numeric
from fairpriv_jax.model.encoding import INTERVALS, cell_count
from fairpriv_jax.pipeline.ledger import Allowance

_CELL_PEOPLE = 1.2  # the fewest for each interval, in standard deviations of the noise
_UNIT = 16  # a person between two knots is split between them, in so many whole parts


class Hats(NamedTuple):
    """The two knots around each place, and the weight of each."""

    knots: np.ndarray
    weights: np.ndarray

    @classmethod
    def at(cls, places: np.ndarray, intervals: int) -> "Hats":
        below = np.clip(places.astype(int), 0, intervals - 1)
        weights = np.stack([below + 1 - places, places - below], 1)
        return cls(np.stack([below, below + 1], 1), weights)


class Curve(NamedTuple):
    """A numeric column's spread. All but `at_counted` have an entry for each of its knots."""

    at_counted: np.ndarray  # the share of people at each counted knot
    hats: Hats  # among the counted knots
    shares: np.ndarray
    along: np.ndarray  # from 0 to 1, between place and rank, so that no tail or spike takes it all
    trend: np.ndarray  # the value, with mean 0 and about unit variance

    @classmethod
    def of(cls, column: Numeric, found: np.ndarray) -> "Curve":
        """From the column's entry in `noisy_shares`."""
        at_counted, intervals = found[:-1], len(found) - 2
        hats = Hats.at(np.linspace(0, intervals, INTERVALS + 1), intervals)
        shares = np.zeros(INTERVALS + 1)
        shares[:: INTERVALS // intervals] = at_counted
        spans = (at_counted + 0.02 / intervals) ** 0.3
        along = ((np.cumsum(spans) - spans / 2)[hats.knots] * hats.weights).sum(1)
        along = (along - along[0]) / (along[-1] - along[0])
        is_spike = at_counted.max() > 0.7
        trend = along if is_spike else _without_tails(np.array(column.knots), at_counted)
        trend = trend - shares @ trend / max(shares.sum(), 1e-9)
        return cls(at_counted, hats, shares, along, trend / np.sqrt(shares @ trend**2 + 0.003))


def noisy_shares(
    allowance: Allowance, columns: Sequence[Column], places: np.ndarray, people: int, intervals: int
) -> list[np.ndarray]:
    """Each column's shares of the people by category or counted knot, and then of the missing.

    Guarantee: `places`, a row for each person, are read only through the allowance. `people` is
    their noisy count. A numeric column is counted in at most `intervals` intervals.
    """
    resolved = people / (_CELL_PEOPLE * allowance.std(max(len(columns), 1)))
    intervals = 2 ** int(
        np.clip(np.round(np.log2(min(intervals, resolved))), 1, np.log2(INTERVALS))
    )
    counts = []
    for column, own in zip(columns, places.T, strict=False):
        is_numeric = isinstance(column, Numeric)
        size = intervals + 2 if is_numeric else cell_count(column)
        scaled = own * (intervals / INTERVALS) if is_numeric else own
        below, above = np.divmod(
            np.rint(np.nan_to_num(scaled, nan=size - 1) * _UNIT).astype(int), _UNIT
        )
        moved = np.bincount(below, above, size).astype(int)
        counts.append(_UNIT * np.bincount(below, minlength=size) - moved + np.roll(moved, 1))
    return [_distribution(n / (_UNIT * people)) for n in allowance.release(counts, unit=_UNIT)]


def _distribution(noisy: np.ndarray) -> np.ndarray:
    """The nearest shares that are not negative and add up to 1."""
    falling = np.sort(noisy)[::-1]
    excess = (np.cumsum(falling) - 1) / np.arange(1, len(noisy) + 1)
    return np.maximum(noisy - excess.max(), 0)


def _without_tails(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The knots' values from 0 to 1, cut off where a Gaussian would be 3.8 σ out."""
    counted = knots[:: INTERVALS // (len(shares) - 1)]
    low, high = np.interp(
        np.array([0.1, 0.9]) * shares.sum(), np.cumsum(shares) - shares / 2, counted
    )
    line = np.clip(knots, 2 * low - high, 2 * high - low)
    return (line - line[0]) / (np.ptp(line) or 1)
