"""Chooses the features to train on, from one noisy histogram a column.

DP-SGD adds the same noise to every feature, and clips by the norm over all of them. So features
are centred, which stops common values from using up the norm, and rare ones are scaled up as far
as the noise lets them be learned. A numeric column has a trend, a coarse curve and a fine one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.pipeline.encoding import INTERVALS, cell_count, is_blind
from fairpriv_jax.pipeline.rows import Column, Numeric
from fairpriv_jax.privacy import Mechanism, release_counts
from fairpriv_jax.scorecard import Basis

_COARSE = 8  # intervals
_ENTRIES = 5  # a cell's trend, and two neighbours on each curve
_INTERCEPT = 0.2
_RARE_ROWS = 100.0  # in deviations of the whole budget's noise; rarer features grow no larger
_CELL_ROWS = 1.2  # the fewest rows for each fine interval, in deviations of the histogram's noise

# Each part's size beside the others. The curves' second figure is for a column of tied values,
# which acts more like categories than like an amount.
_CATEGORIES, _MISSING, _TREND = 0.8, 0.3, 0.7
_COARSE_CURVE, _FINE_CURVE = (0.18, 0.7), (0.05, 1.0)


class _Block(NamedTuple):
    """One column's part of a `Basis`, with each cell's estimated share of the rows."""

    indices: np.ndarray
    weights: np.ndarray
    size: int
    shares: np.ndarray


def choose_basis(
    key: PRNGKeyArray,
    columns: Sequence[Column],
    counts: Sequence[np.ndarray],
    *,
    mechanism: Mechanism,
    rows: int,
    signal: float,
    intervals: int,
) -> Basis:
    """Guarantee: `counts`, from `count_places`, are read only through `mechanism`.

    The mechanism needs a step for each column. `signal` is the row count over the whole budget's
    noise multiplier. The fine curves have at most `intervals` intervals.
    """
    resolved = rows / (_CELL_ROWS * float(mechanism.noise_multiplier))
    intervals = int(
        2 ** np.clip(np.round(np.log2(min(intervals, resolved))), 1, np.log2(INTERVALS))
    )
    fine = _hats(np.linspace(0, intervals, INTERVALS + 1), intervals)
    is_curve = [isinstance(column, Numeric) and not is_blind(column) for column in columns]
    merged = [_merged(c, fine) if curve else c for c, curve in zip(counts, is_curve, strict=True)]
    noisy = np.asarray(release_counts(key, np.concatenate(merged), mechanism), float)
    parts = np.split(noisy / rows, np.cumsum([len(c) for c in merged])[:-1])
    rarest = _RARE_ROWS / signal
    blocks = [
        _curves(part, np.array(column.knots), fine, intervals, rarest)
        if curve and isinstance(column, Numeric)
        else _indicators(part, rarest)
        for part, column, curve in zip(parts, columns, is_curve, strict=True)
    ]
    return _joined(blocks)


def count_places(columns: Sequence[Column], places: np.ndarray) -> list[np.ndarray]:
    """Exact counts for each column's cells. A row between two knots is split between them."""
    counts = []
    for size, column in zip(map(cell_count, columns), places.T, strict=True):
        cells, parts = _hats(np.nan_to_num(column, nan=size - 1), size - 1)
        counts.append(np.bincount(cells.ravel(), parts.ravel(), minlength=size)[:size])
    return counts


def _hats(places: np.ndarray, intervals: int) -> tuple[np.ndarray, np.ndarray]:
    """The two knots around each place, and the weight of each."""
    below = np.clip(places.astype(int), 0, max(intervals - 1, 0))
    return np.stack([below, below + 1], 1), np.stack([below + 1 - places, places - below], 1)


def _merged(counts: np.ndarray, fine: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Moves counts onto the fine curve's knots, which come first. The missing count stays last."""
    merged = np.bincount(fine[0].ravel(), (fine[1] * counts[:-1, None]).ravel(), len(counts))
    merged[-1] = counts[-1]
    return merged


def _distribution(noisy: np.ndarray) -> np.ndarray:
    """The nearest shares that are not negative and add up to 1."""
    falling = np.sort(noisy)[::-1]
    excess = (np.cumsum(falling) - 1) / np.arange(1, len(noisy) + 1)
    return np.maximum(noisy - excess.max(), 0)


def _scaled(shares: np.ndarray, rarest: float) -> np.ndarray:
    """Scales for indicators. The more of them are in use, the less of the norm each one gets."""
    scales = (shares + rarest) ** -0.5
    return scales / np.sqrt(1 + shares * (1 - shares) @ scales**2)


def _indicators(noisy: np.ndarray, rarest: float) -> _Block:
    shares, padding = _distribution(noisy), ((0, 0), (0, _ENTRIES - 1))
    weights = _CATEGORIES * _scaled(shares, rarest)
    indices = np.repeat(np.arange(len(shares))[:, None], _ENTRIES, axis=1)
    return _Block(indices, np.pad(weights[:, None], padding), len(shares), shares)


def _curves(
    noisy: np.ndarray,
    knots: np.ndarray,
    fine: tuple[np.ndarray, np.ndarray],
    intervals: int,
    rarest: float,
) -> _Block:
    found = _distribution(np.append(noisy[: intervals + 1], noisy[-1]))
    at_knots, missing = found[:-1], found[-1]
    shares = np.zeros(INTERVALS + 1)
    shares[:: INTERVALS // intervals] = at_knots

    # The coarse curve's axis lies between place and rank, so that neither a tail nor a spike
    # takes all of it.
    spans = (at_knots + 0.02 / intervals) ** 0.3
    along = ((np.cumsum(spans) - spans / 2)[fine[0]] * fine[1]).sum(1)
    along = (along - along[0]) / (along[-1] - along[0])
    trend = along if at_knots.max() > 0.7 else _without_tails(knots, at_knots)
    trend = trend - shares @ trend / max(shares.sum(), 1e-9)
    trend *= _TREND / np.sqrt(shares @ trend**2 + 0.003)

    ties = np.array([1.0, at_knots @ at_knots])
    coarse = _hats(along * _COARSE, _COARSE)
    coarse_shares = np.bincount(coarse[0].ravel(), (coarse[1] * shares[:, None]).ravel())
    indices = [np.ones((INTERVALS + 1, 1), int), 2 + coarse[0], 3 + _COARSE + fine[0]]
    weights = [
        trend[:, None],
        np.sqrt(ties @ np.square(_COARSE_CURVE))
        * coarse[1]
        * _scaled(coarse_shares, rarest)[coarse[0]],
        np.sqrt(ties @ np.square(_FINE_CURVE)) * fine[1] * _scaled(at_knots, rarest)[fine[0]],
    ]
    absent = np.eye(1, _ENTRIES) * _MISSING / np.sqrt(missing + rarest)
    return _Block(
        np.vstack([np.hstack(indices), np.zeros(_ENTRIES, int)]),
        np.vstack([np.hstack(weights), absent]),
        4 + _COARSE + INTERVALS,
        np.append(shares, missing),
    )


def _without_tails(knots: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The knots' values from 0 to 1, cut off where a Gaussian would be 3.8 deviations out."""
    counted = knots[:: INTERVALS // (len(shares) - 1)]
    low, high = np.interp(
        np.array([0.1, 0.9]) * shares.sum(), np.cumsum(shares) - shares / 2, counted
    )
    line = np.clip(knots, 2 * low - high, 2 * high - low)
    return (line - line[0]) / (np.ptp(line) or 1)


def _joined(blocks: list[_Block]) -> Basis:
    """Centres the blocks, and scales them so that a row's squared norm is 1 on average."""
    centres, norms, steps = [], [], []
    for indices, weights, size, shares in blocks:
        centre = np.bincount(indices.ravel(), (weights * shares[:, None]).ravel(), size)
        own = (weights**2).sum(1)
        same = indices[:-1, :, None] == indices[1:, None, :]
        with_next = np.einsum("cij,ci,cj->c", same, weights[:-1], weights[1:])
        centres.append(centre)
        norms.append(own - 2 * (weights * centre[indices]).sum(1) + centre @ centre)
        steps.append(np.append(own[:-1] + own[1:] - 2 * with_next, 0))
    variance = 0.01 + sum(block.shares @ n for block, n in zip(blocks, norms, strict=True))
    starts = np.cumsum([0, *(block.size for block in blocks)])
    arrays = (
        np.vstack([block.weights for block in blocks]) / variance**0.5,
        np.append(np.concatenate(centres) / variance**0.5, -_INTERCEPT),
        np.concatenate(norms) / variance,
        np.concatenate(steps) / variance,
    )
    indices = np.vstack([b.indices + start for b, start in zip(blocks, starts, strict=False)])
    return Basis(indices.astype(np.int32), *(a.astype(np.float32) for a in arrays))  # type: ignore[arg-type]


def padded_basis(basis: Basis, sizes: Sequence[int], capacities: Sequence[int]) -> Basis:
    """The same model in larger arrays, so that differently surveyed tables share one program.

    Spare cells copy a column's first one, and come before its last.
    """
    starts = np.cumsum([0, *sizes])
    cells = np.concatenate(
        [
            start + np.r_[: size - 1, np.zeros(capacity - size, int), size - 1]
            for start, size, capacity in zip(starts, sizes, capacities, strict=False)
        ]
    )
    spare = sum(capacities) + (2 + _COARSE) * len(sizes) + 1 - len(basis.centre)
    unpadded = np.repeat(np.equal(sizes, capacities), capacities)
    return Basis(
        basis.indices[cells],
        basis.weights[cells],
        np.insert(basis.centre, -1, np.zeros(spare)),  # type: ignore[arg-type]
        basis.squared_norms[cells],
        basis.squared_steps[cells] * unpadded,
    )
