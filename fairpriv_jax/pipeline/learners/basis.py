"""All the features that a scorecard is trained on, centred, scaled and padded."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from fairpriv_jax.core import pytree
from fairpriv_jax.model import Numeric
from fairpriv_jax.model.encoding import cell_count
from fairpriv_jax.padding import capacity, column_capacity
from fairpriv_jax.pipeline.learners import blocks
from fairpriv_jax.pipeline.learners.blocks import ENTRIES, Block
from fairpriv_jax.pipeline.pairs import MOST_PAIRS
from fairpriv_jax.pipeline.structure import MOST_WHITENED, Structure

_FEWEST_CELLS = 2048
_SPARE = 2  # features: the intercept, and one for padding to mix
_INTERCEPT = 0.2
_PAIR_SHARES = MOST_PAIRS, 2, blocks.PAIR_BINS
_RARE_PEOPLE = 100.0  # in units of the whole budget's noise; rarer features grow no larger


class Trends(NamedTuple):
    """The numeric columns' trends, which `whitening` mixes. Other columns' are 0."""

    features: Int[Array, " columns"]
    values: Float[Array, " cells"]  # centred
    whitening: Float[Array, "columns columns"]


class Pairs(NamedTuple):
    columns: Int[Array, "pairs 2"]
    bins: Int[Array, " cells"]  # of each column's cell
    shares: Float[Array, "pairs 2 bins"]


@pytree
class Basis:
    """The features of each cell, on which a linear model is trained in place of the table itself.

    The terms are the columns, then the pairs, then the group. Cell i has `weights[i]` at the
    features `indices[i]`. A row has the sum over its terms, less `centre`, which stops common
    values from using up the norm. Terms share no feature, so before whitening a row's squared norm
    adds up over them too. Padding terms all have the last cell, which has no features.
    """

    firsts: Int[Array, " terms"]  # each term's first cell
    sizes: Int[Array, " terms"]
    indices: Int[Array, "cells entries"]
    weights: Float[Array, "cells entries"]
    shares: Float[Array, " cells"]
    centre: Float[Array, " features"]  # the last feature is a constant, for the intercept
    squared_norms: Float[Array, " cells"]  # of a cell's centred features
    squared_steps: Float[Array, " cells"]  # of the change in features up to the next cell
    trends: Trends
    pairs: Pairs


def choose_basis(found: Structure) -> Basis:
    """Scaled so that a row's squared norm is 1 on average."""
    rarest, curves = _RARE_PEOPLE / found.signal, found.curves()
    width = column_capacity(len(found.room))
    terms = {
        index: blocks.curves(found, index, curves[index], rarest)
        if index in curves
        else blocks.indicators(own, rarest)
        for index, own in enumerate(found.shares)
    }
    sides = {i: blocks.side(found.shares[i], curves.get(i)) for p in found.pairs for i in p.columns}
    for term, ((first, second), gain) in enumerate(found.pairs, width):
        terms[term] = blocks.surface(sides[first], sides[second], gain, rarest)
    if found.group_shares is not None:
        terms[width + MOST_PAIRS] = blocks.indicators(found.group_shares, rarest)

    room = [blocks.CURVE_FEATURES if isinstance(c, Numeric) else cell_count(c) for c in found.room]
    groups = 0 if found.group_shares is None else len(found.group_shares)
    extra = MOST_PAIRS * blocks.PAIR_FEATURES + groups + _SPARE
    basis, starts = _joined(terms, width, capacity(sum(room) + extra, _FEWEST_CELLS))

    for pair, (columns, _) in enumerate(found.pairs):
        basis.pairs.columns[pair] = columns
        basis.pairs.shares[pair] = [sides[index].shares for index in columns]
    for index, own in sides.items():
        basis.pairs.bins[basis.firsts[index] :][: len(own.bins)] = own.bins
    if found.whitening is not None:
        basis.trends.whitening[np.ix_(list(curves), list(curves))] = found.whitening
        for index in curves:
            feature = basis.trends.features[index] = starts[index] + blocks.TREND_INDEX
            cells = slice(basis.firsts[index], basis.firsts[index] + basis.sizes[index])
            own = basis.weights[cells] * (basis.indices[cells] == feature)
            basis.trends.values[cells] = own.sum(1) - basis.centre[feature]
    return basis


def _joined(terms: dict[int, Block], width: int, cells: int) -> tuple[Any, dict]:
    """A basis of NumPy arrays with no pairs or whitening yet, and each term's first feature."""
    firsts = np.full(width + MOST_PAIRS + 1, cells - 1, np.int32)
    sizes = np.ones_like(firsts)
    indices, weights = np.zeros((cells, ENTRIES), np.int32), np.zeros((cells, ENTRIES))
    shares, centre, norms, steps = np.zeros((4, cells))
    starts, cell, feature = {}, 0, 0
    for term, block in terms.items():
        firsts[term], sizes[term], starts[term] = cell, len(block.shares), feature
        own, features = slice(cell, cell + len(block.shares)), slice(feature, feature + block.size)
        weighted = block.weights * block.shares[:, None]
        mean = np.bincount(block.indices.ravel(), weighted.ravel(), block.size)
        squares = (block.weights**2).sum(1)
        same = block.indices[:-1, :, None] == block.indices[1:, None, :]
        with_next = np.einsum("cij,ci,cj->c", same, block.weights[:-1], block.weights[1:])
        indices[own], weights[own], shares[own] = (
            block.indices + feature,
            block.weights,
            block.shares,
        )
        centre[features] = mean
        norms[own] = squares - 2 * (block.weights * mean[block.indices]).sum(1) + mean @ mean
        steps[own][:-1] = squares[:-1] + squares[1:] - 2 * with_next
        cell, feature = own.stop, features.stop
    variance = 0.01 + shares @ norms
    weights, centre = weights / variance**0.5, centre / variance**0.5
    centre[-1] = -_INTERCEPT
    mixed = width if width <= MOST_WHITENED else 0
    scaled = weights, shares, centre, norms / variance, steps / variance
    trends: Any = np.full(mixed, cells - 2), np.zeros(cells), np.eye(mixed)
    pairs: Any = np.zeros((MOST_PAIRS, 2), int), 0 * indices[:, 0], np.zeros(_PAIR_SHARES)
    fields: Any = firsts, sizes, indices, *scaled, Trends(*trends), Pairs(*pairs)
    return jax.tree.map(lambda own: own.astype(f"{own.dtype.kind}4"), Basis(*fields)), starts
