"""The features of one term of a scorecard: a column, the group, or a pair of columns.

DP-SGD adds the same noise to every feature, and clips by the norm over all of them. So rare
features are scaled up, as far as the noise lets them be learned. A numeric column has a trend, a
coarse curve, and a fine one for tied values.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.pipeline.scales import Curve, Hats
from fairpriv_jax.pipeline.structure import Structure

ENTRIES = 5  # a cell's trend, and two neighbours on each curve or four on a pair's surface
TREND_INDEX = 1  # its index in a numeric column's block
_COARSE = 8  # intervals
CURVE_FEATURES = 4 + _COARSE + INTERVALS
PAIR_BINS = 17  # for each column of a pair, with the missing
PAIR_FEATURES = PAIR_BINS**2 + PAIR_BINS
_PAIR_INTERVALS = 7
_BY_RANK = 0.8  # how far its bins go from equal spans of the curve to equal shares of the people

# Each part's size beside the others, as tuned on real and made-up tables. The curves' second figure
# is for a column of tied values, which acts more like categories than like an amount.
_CATEGORIES, _MISSING, _TREND, _PAIR = 1.0, 0.3, 0.55, 1.5
_COARSE_CURVE, _FINE_CURVE = (0.55, 0.7), (0.0, 1.8)
_FULL_SIGNAL = 3000  # for each column; with less, the coarse curve gets less of the norm
_FULL_GAIN = 0.02  # so does a pair that gains less

_FEWEST_TIES = 0.04  # the chance that two people share a knot, in a column that has a fine curve
_SPREAD = 1.5  # that chance, times the knots, in a column with no ties
_ROUGH = 3.0  # the chance that a rough column counts as having, for each unit of roughness
_KNOT_PEOPLE = 0.2  # at a tied value, as a share of `rarest`


class Block(NamedTuple):
    """Cell i has `weights[i]` at the features `indices[i]`, and about `shares[i]` of the rows."""

    indices: np.ndarray
    weights: np.ndarray
    size: int
    shares: np.ndarray


class Side(NamedTuple):
    """A column as half of a pair: each cell's bin, and each bin's share and features."""

    bins: np.ndarray
    shares: np.ndarray
    hats: Hats
    trend: Hats


def indicators(shares: np.ndarray, rarest: float) -> Block:
    weights = _CATEGORIES * _scaled(shares, rarest)
    indices = np.repeat(np.arange(len(shares))[:, None], ENTRIES, axis=1)
    weights = np.pad(weights[:, None], ((0, 0), (0, ENTRIES - 1)))
    return Block(indices, weights, len(shares), shares)


def curves(found: Structure, index: int, curve: Curve, rarest: float) -> Block:
    missing, ties = found.shares[index][-1], found.ties.get(index)
    signal = found.signal / len(found.columns) ** 0.5
    tied = curve.at_counted @ curve.at_counted - _SPREAD / len(curve.at_counted)
    tied *= tied > _FEWEST_TIES
    if index in found.roughness:
        tied, ties = max(tied, _ROUGH * found.roughness[index]), np.arange(len(curve.at_counted))
    coarse = Hats.at(curve.along * _COARSE, _COARSE)
    fine = _at_ties(curve.at_counted, ties, _KNOT_PEOPLE * rarest)
    bend = np.clip(signal / _FULL_SIGNAL, 0.1, 1.0) ** 0.5

    def weights_of(hats: Hats, sizes: tuple[float, float]) -> np.ndarray:
        shares = np.bincount(hats.knots.ravel(), (hats.weights * curve.shares[:, None]).ravel())
        size = np.sqrt(sizes[0] ** 2 + tied * sizes[1] ** 2)
        return size * hats.weights * _scaled(shares, rarest)[hats.knots]

    indices = [np.full((INTERVALS + 1, 1), TREND_INDEX), 2 + coarse.knots, 3 + _COARSE + fine.knots]
    weights = [
        _TREND * curve.trend[:, None],
        weights_of(coarse, (bend * _COARSE_CURVE[0], _COARSE_CURVE[1])),
        weights_of(fine, _FINE_CURVE),
    ]
    absent = np.eye(1, ENTRIES) * _MISSING / np.sqrt(missing + rarest)
    return Block(
        np.vstack([np.hstack(indices), np.zeros(ENTRIES, int)]),
        np.vstack([np.hstack(weights), absent]),
        CURVE_FEATURES,
        np.append(curve.shares, missing),
    )


def _at_ties(shares: np.ndarray, rare: np.ndarray | None, least: float) -> Hats:
    """Hats on the tied knots. Where others may lie between two, those get a hat of their own."""
    common = np.flatnonzero(shares > least + 2 * median_filter(shares, 9, mode="constant"))
    knots = {0, len(shares) - 1, *(common if rare is None else rare).tolist()}
    for low, high in itertools.pairwise(sorted(knots)):
        if rare is not None or shares[low + 1 : high].sum() > 4 * least:
            knots |= {low + 1, high - 1}
    every = np.linspace(0, len(shares) - 1, INTERVALS + 1)
    return Hats.at(np.interp(every, sorted(knots), np.arange(len(knots))), len(knots) - 1)


def side(shares: np.ndarray, curve: Curve | None) -> Side:
    """Of a numeric column with its `curve`, or else of one whose commonest categories get bins."""
    last, each = PAIR_BINS - 1, np.arange(PAIR_BINS)[:, None]
    if curve is None:
        bins = np.minimum(np.argsort(np.argsort(-shares, kind="stable")), last)
        hats = Hats(each.repeat(2, 1), np.eye(1, 2).repeat(PAIR_BINS, 0))
        return Side(bins, np.bincount(bins, shares, PAIR_BINS), hats, Hats(each, 0 * each + 1))
    places = (1 - _BY_RANK) * curve.along + _BY_RANK * curve.ranks
    bins = np.append(np.minimum(places * last, last - 1).astype(int), last)
    shares = np.append(curve.shares, shares[-1])
    sizes = np.bincount(bins, shares + 1e-9, PAIR_BINS)
    trend = np.bincount(bins, (shares + 1e-9) * np.append(curve.trend, 0)) / np.maximum(sizes, 1e-9)
    hats = Hats.at(np.arange(PAIR_BINS) / (last - 1) * _PAIR_INTERVALS, _PAIR_INTERVALS)
    hats.knots[last], hats.weights[last] = (last, last), (1, 0)
    return Side(bins, sizes, hats, Hats(0 * each, trend[:, None]))


def surface(first: Side, second: Side, gain: float, rarest: float) -> Block:
    """A cell for each two bins. Its shares take the columns to be independent."""

    def products(a: Hats, b: Hats) -> Hats:
        knots = a.knots[:, None, :, None] * PAIR_BINS + b.knots[None, :, None, :]
        weights = a.weights[:, None, :, None] * b.weights[None, :, None, :]
        return Hats(knots.reshape(PAIR_BINS**2, -1), weights.reshape(PAIR_BINS**2, -1))

    shares = np.outer(first.shares, second.shares).ravel()
    hats, trend = products(first.hats, second.hats), products(first.trend, second.trend)
    at_knots = np.bincount(hats.knots.ravel(), (hats.weights * shares[:, None]).ravel())
    slope = np.divmod(trend.knots, PAIR_BINS)  # two categorical columns have none
    has_trend = not (first.trend.knots.any() and second.trend.knots.any())
    weights = [
        has_trend * trend.weights,
        hats.weights * _scaled(at_knots, rarest)[hats.knots],
    ]
    indices = [PAIR_BINS**2 + np.maximum(*slope), hats.knots]
    size = _PAIR * min(gain / _FULL_GAIN, 1.0) ** 0.25
    return Block(np.hstack(indices), size * np.hstack(weights), PAIR_FEATURES, shares)


def _scaled(shares: np.ndarray, rarest: float) -> np.ndarray:
    """Scales for indicators. The more of them are in use, the less of the norm each one gets."""
    scales = (shares + rarest) ** -0.5
    return scales / np.sqrt(1 + shares * (1 - shares) @ scales**2)
