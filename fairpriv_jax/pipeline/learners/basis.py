"""The features that a scorecard is trained on.

DP-SGD adds the same noise to every feature, and clips by the norm over all of them. So features
are centred, which stops common values from using up the norm, and rare ones are scaled up as far
as the noise lets them be learned. A numeric column has a trend, a coarse curve and a fine one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float, Int

from fairpriv_jax.core import pytree
from fairpriv_jax.model import Column, Numeric
from fairpriv_jax.model.encoding import INTERVALS, cell_count
from fairpriv_jax.padding import capacity, column_capacity, padded
from fairpriv_jax.pipeline.scales import Curve, Hats

_COARSE = 8  # intervals
_ENTRIES = 5  # a cell's trend, and two neighbours on each curve
_CURVE_FEATURES = 4 + _COARSE + INTERVALS
_FEWEST_CELLS = 2048
_INTERCEPT = 0.2
_RARE_PEOPLE = 100.0  # in units of the whole budget's noise; rarer features grow no larger

# Each part's size beside the others. The curves' second figure is for a column of tied values,
# which acts more like categories than like an amount.
_CATEGORIES, _MISSING, _TREND = 0.8, 0.3, 0.7
_COARSE_CURVE, _FINE_CURVE = (0.18, 0.7), (0.05, 1.0)


@pytree
class Basis:
    """The features of each cell, on which a linear model is trained in place of the table itself.

    Cell i has `weights[i]` at the features `indices[i]`. A row has the sum over its columns, less
    `centre`. Columns share no feature, so a row's squared norm adds up over them too. Padding
    columns all have the last cell, which has no features.
    """

    firsts: Int[Array, " columns"]  # each column's first cell
    sizes: Int[Array, " columns"]
    indices: Int[Array, "cells entries"]
    weights: Float[Array, "cells entries"]
    centre: Float[Array, " features"]  # the last feature is a constant, for the intercept
    squared_norms: Float[Array, " cells"]  # of a cell's centred features
    squared_steps: Float[Array, " cells"]  # of the change in features up to the next cell


class _Block(NamedTuple):
    """One column's part of a `Basis`, with each cell's estimated share of the rows."""

    indices: np.ndarray
    weights: np.ndarray
    size: int
    shares: np.ndarray


def choose_basis(
    columns: Sequence[Column], shares: Sequence[np.ndarray], signal: float, room: Sequence[Column]
) -> Basis:
    """From `noisy_shares`, padded to hold the columns of `room`.

    `signal` is the count of people over the whole budget's noise multiplier.
    """
    rarest = _RARE_PEOPLE / signal
    blocks = [
        _curves(Curve.of(column, own), own[-1], rarest)
        if isinstance(column, Numeric)
        else _indicators(own, rarest)
        for column, own in zip(columns, shares, strict=True)
    ]
    features = sum(_CURVE_FEATURES if isinstance(c, Numeric) else cell_count(c) for c in room)
    return _joined(blocks, column_capacity(len(room)), capacity(features + 1, _FEWEST_CELLS))


def _scaled(shares: np.ndarray, rarest: float) -> np.ndarray:
    """Scales for indicators. The more of them are in use, the less of the norm each one gets."""
    scales = (shares + rarest) ** -0.5
    return scales / np.sqrt(1 + shares * (1 - shares) @ scales**2)


def _indicators(shares: np.ndarray, rarest: float) -> _Block:
    weights = _CATEGORIES * _scaled(shares, rarest)
    indices = np.repeat(np.arange(len(shares))[:, None], _ENTRIES, axis=1)
    weights = np.pad(weights[:, None], ((0, 0), (0, _ENTRIES - 1)))
    return _Block(indices, weights, len(shares), shares)


def _curves(curve: Curve, missing: float, rarest: float) -> _Block:
    ties = np.array([1.0, curve.at_counted @ curve.at_counted])
    coarse, fine = Hats.at(curve.along * _COARSE, _COARSE), curve.hats
    at_coarse = np.bincount(coarse.knots.ravel(), (coarse.weights * curve.shares[:, None]).ravel())

    def weights_of(hats: Hats, shares: np.ndarray, sizes: tuple[float, float]) -> np.ndarray:
        return np.sqrt(ties @ np.square(sizes)) * hats.weights * _scaled(shares, rarest)[hats.knots]

    indices = [np.ones((INTERVALS + 1, 1), int), 2 + coarse.knots, 3 + _COARSE + fine.knots]
    weights = [
        _TREND * curve.trend[:, None],
        weights_of(coarse, at_coarse, _COARSE_CURVE),
        weights_of(fine, curve.at_counted, _FINE_CURVE),
    ]
    absent = np.eye(1, _ENTRIES) * _MISSING / np.sqrt(missing + rarest)
    return _Block(
        np.vstack([np.hstack(indices), np.zeros(_ENTRIES, int)]),
        np.vstack([np.hstack(weights), absent]),
        _CURVE_FEATURES,
        np.append(curve.shares, missing),
    )


def _joined(blocks: list[_Block], columns: int, cells: int) -> Basis:
    """Centres the blocks, and scales them so that a row's squared norm is 1 on average."""
    indices, weights = np.zeros((cells, _ENTRIES), np.int32), np.zeros((cells, _ENTRIES))
    centre, norms, steps = np.zeros((3, cells))
    sizes = np.array([len(block.shares) for block in blocks], np.int32)
    firsts = np.cumsum(sizes, dtype=np.int32) - sizes
    variance, feature = 0.01, 0
    for block, first in zip(blocks, firsts, strict=True):
        own = slice(first, first + len(block.shares))
        weighted = block.weights * block.shares[:, None]
        mean = np.bincount(block.indices.ravel(), weighted.ravel(), block.size)
        squares = (block.weights**2).sum(1)
        same = block.indices[:-1, :, None] == block.indices[1:, None, :]
        with_next = np.einsum("cij,ci,cj->c", same, block.weights[:-1], block.weights[1:])
        indices[own], weights[own] = block.indices + feature, block.weights
        centre[feature : feature + block.size] = mean
        norms[own] = squares - 2 * (block.weights * mean[block.indices]).sum(1) + mean @ mean
        steps[own][:-1] = squares[:-1] + squares[1:] - 2 * with_next
        variance += block.shares @ norms[own]
        feature += block.size
    centre /= variance**0.5
    centre[-1] = -_INTERCEPT
    scaled = weights / variance**0.5, centre, norms / variance, steps / variance
    return Basis(
        padded(firsts, columns, cells - 1),
        padded(sizes, columns, 1),
        indices,  # type: ignore[arg-type]
        *(array.astype(np.float32) for array in scaled),  # type: ignore[arg-type]
    )
