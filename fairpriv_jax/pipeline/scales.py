"""How each column's rows are spread, from one noisy histogram a column."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from fairpriv_jax.model import Column, Numeric
from fairpriv_jax.model.encoding import INTERVALS, cell_count
from fairpriv_jax.pipeline.ledger import Allowance

_CELL_PEOPLE = 1.2  # the fewest for each interval, in standard deviations of the noise
_SPIKE = 0.7  # of the people, at one knot
_TIES_SHARE = 0.45
_SIGNIFICANT = 2.0  # standard deviations of noise
_RAREST = 0.001  # of the people, at a tie
_FEW_INTERVALS = 64  # with no more, each knot stands for many values, and so is kept
_BLUR = 1 / 40  # of a column's range, over which its shares are smoothed to place its curve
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

    @property
    def ranks(self) -> np.ndarray:
        """From 0 to 1, the share of the people below each knot."""
        return (np.cumsum(self.shares) - self.shares / 2) / max(self.shares.sum(), 1e-9)

    @classmethod
    def of(cls, column: Numeric, found: np.ndarray) -> "Curve":
        """From the column's entry in `noisy_shares`."""
        at_counted, intervals = found[:-1], len(found) - 2
        hats = Hats.at(np.linspace(0, intervals, INTERVALS + 1), intervals)
        shares = np.zeros(INTERVALS + 1)
        shares[:: INTERVALS // intervals] = at_counted
        is_spike = at_counted.max() > _SPIKE
        spans = _spans(at_counted) if is_spike else _smooth_spans(column, at_counted)
        along = ((np.cumsum(spans) - spans / 2)[hats.knots] * hats.weights).sum(1)
        along = (along - along[0]) / (along[-1] - along[0])
        trend = along if is_spike else _without_tails(np.array(column.knots), at_counted)
        trend = trend - shares @ trend / max(shares.sum(), 1e-9)
        trend /= np.sqrt(shares @ trend**2 + 0.003)
        return cls(at_counted, hats, shares, along, trend)


def noisy_shares(
    allowance: Allowance, columns: Sequence[tuple[Column, Any]], people: int, intervals: int
) -> list[np.ndarray]:
    """Each column's shares of the people by category or counted knot, and then of the missing.

    Guarantee: each column's places, one for each person, are read only through the allowance.
    `people` is their noisy count. A numeric column is counted in at most `intervals`.
    """
    resolved = people / (_CELL_PEOPLE * allowance.std(max(len(columns), 1), 1 - _TIES_SHARE))
    intervals = 2 ** int(
        np.clip(np.round(np.log2(min(intervals, resolved))), 1, np.log2(INTERVALS))
    )
    counts = [_histogram(column, places, intervals) for column, places in columns]
    noisy = allowance.release(counts, 1 - _TIES_SHARE, unit=_UNIT)
    return [distribution(own / (_UNIT * people)) for own in noisy]


def rare_ties(
    allowance: Allowance, shares: Mapping[int, np.ndarray], places: np.ndarray, people: int
) -> dict[int, np.ndarray]:
    """For each numeric column that is mostly one value, the counted knots that hold other ties.

    Each may mean something of its own, as a statutory amount does. They are too rare to show in
    `shares`, so these few columns are counted again.

    Guarantee: `places`, a row for each person, are read only through the allowance.
    """
    sizes = {index: len(own) - 2 for index, own in shares.items() if own[:-1].max() > _SPIKE}
    nearest = (np.rint(places[:, index] * (size / INTERVALS)) for index, size in sizes.items())
    counts = [
        np.bincount(own[~np.isnan(own)].astype(int), minlength=size + 1)
        for own, size in zip(nearest, sizes.values(), strict=True)
    ]
    noisy, found = allowance.release(counts, _TIES_SHARE), {}
    for (index, size), own in zip(sizes.items(), noisy, strict=True):
        least = _SIGNIFICANT * allowance.std(len(sizes), _TIES_SHARE)
        ties = np.flatnonzero(own > max(least, _RAREST * people) + np.median(own))
        found[index] = ties if size > _FEW_INTERVALS else np.arange(size + 1)
    return found


def _histogram(column: Column, places: np.ndarray, intervals: int) -> np.ndarray:
    is_numeric = isinstance(column, Numeric)
    size = intervals + 2 if is_numeric else cell_count(column)
    scaled = places * (intervals / INTERVALS) if is_numeric else places
    parts = np.rint(np.nan_to_num(scaled, nan=size - 1) * _UNIT).astype(int)
    below, above = np.divmod(parts, _UNIT)
    moved = np.bincount(below, above, size).astype(int)
    return _UNIT * np.bincount(below, minlength=size) - moved + np.roll(moved, 1)


def distribution(noisy: np.ndarray) -> np.ndarray:
    """The nearest shares that are not negative and add up to 1."""
    falling = np.sort(noisy)[::-1]
    excess = (np.cumsum(falling) - 1) / np.arange(1, len(noisy) + 1)
    return np.maximum(noisy - excess.max(), 0)


def _spans(shares: np.ndarray) -> np.ndarray:
    return (shares + 0.02 / (len(shares) - 1)) ** 0.3


def _smooth_spans(column: Numeric, shares: np.ndarray) -> np.ndarray:
    """Knots crowd around zero, where few people may be, so those that are close count for less."""
    smooth = gaussian_filter1d(shares, (len(shares) - 1) * _BLUR)
    widths = np.gradient(np.array(column.knots)[:: INTERVALS // (len(shares) - 1)])
    usual = np.quantile(widths, 0.5, weights=smooth + 1e-9, method="inverted_cdf")
    crowding = np.maximum(widths / (usual or 1), smooth / (smooth.max() or 1)).clip(1e-3, 1)
    return _spans(smooth) * crowding**0.7


def _without_tails(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The knots' values from 0 to 1, cut off where a Gaussian would be 3.8 σ out."""
    counted = knots[:: INTERVALS // (len(shares) - 1)]
    low, high = np.interp(
        np.array([0.1, 0.9]) * shares.sum(), np.cumsum(shares) - shares / 2, counted
    )
    line = np.clip(knots, 2 * low - high, 2 * high - low)
    return (line - line[0]) / (np.ptp(line) or 1)
