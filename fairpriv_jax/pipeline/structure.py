"""What a learner may know of the columns before it trains, all of it from noisy releases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fairpriv_jax.model import Column, Numeric
from fairpriv_jax.pipeline.budget import SIGNAL_FOR_PAIRS
from fairpriv_jax.pipeline.codes import roughness
from fairpriv_jax.pipeline.correlations import whitening
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.pipeline.pairs import BANDS, ChosenPair, choose_pairs
from fairpriv_jax.pipeline.scales import Curve
from fairpriv_jax.pipeline.screening import label_residuals

MOST_WHITENED, _MOST_PAIRED = 256, 96  # columns
_BALANCED = 0.3
_LABEL_SHARE, _CODES_SHARE, _WHITENING_SHARE = 0.02, 0.14, 0.27  # pairs get the rest


@dataclass(frozen=True)
class Structure:
    """The columns of one run.

    Attributes:
        shares: Each column's `noisy_shares`.
        signal: The noisy count of people over the whole budget's noise multiplier.
        room: Columns as large as these can be. A learner's shapes follow from them alone.
        group_shares: Of each named group and then the rest, if the model may use the group.
        directions: By a column's index, 1 if the score may only rise with it, or −1.
        ties: The `rare_ties`.
        balance: 1, or less for a rare label, whose rows each tell less.
        roughness: Of the numeric columns that act like codes.
        whitening: A matrix on the numeric columns' trends.
    """

    columns: Sequence[Column]
    shares: Sequence[np.ndarray]
    signal: float
    room: Sequence[Column]
    group_shares: np.ndarray | None = None
    directions: Mapping[int, int] = field(default_factory=dict)
    ties: Mapping[int, np.ndarray] = field(default_factory=dict)
    balance: float = 1.0
    roughness: Mapping[int, float] = field(default_factory=dict)
    whitening: np.ndarray | None = None
    pairs: Sequence[ChosenPair] = ()

    def curves(self) -> dict[int, Curve]:
        """Of the numeric columns, by index."""
        both = enumerate(zip(self.columns, self.shares, strict=True))
        return {
            i: Curve.of(column, own) for i, (column, own) in both if isinstance(column, Numeric)
        }


def with_relations(
    allowance: Allowance, found: Structure, places: np.ndarray, labels: np.ndarray, people: int
) -> Structure:
    """Adds the balance, the roughness, the whitening and the pairs.

    Guarantee: `places` and `labels`, a row for each person, are read only through the allowance.
    """
    curves, share = found.curves(), 1 - _LABEL_SHARE
    residuals = label_residuals(allowance, labels, _LABEL_SHARE)
    rarity = np.abs(residuals).min()  # the rarer label's count over the other's
    found = replace(found, balance=min(rarity / _BALANCED, 1.0))
    free = [index for index in range(len(found.columns)) if index not in found.directions]
    has_pairs = 2 <= len(free) <= _MOST_PAIRED and found.signal > SIGNAL_FOR_PAIRS
    if smooth := {i: curves[i] for i in free if i in curves and i not in found.ties}:
        rough = roughness(allowance, smooth, places, residuals[labels], people, _CODES_SHARE)
        found, share = replace(found, roughness=rough), share - _CODES_SHARE
    if len(curves) >= 2 and len(found.room) <= MOST_WHITENED:
        trends = np.empty((len(places), len(curves)), np.float32, order="F")
        for own, (index, curve) in zip(trends.T, curves.items(), strict=True):
            own[:] = _at_cells(np.append(curve.trend, 0), places[:, index] + 0.5)
        used = _WHITENING_SHARE if has_pairs else share
        found = replace(found, whitening=whitening(allowance, trends, people, used))
        share -= used
    if not has_pairs:
        return found
    bands, shares = np.empty((len(places), len(free)), np.uint8, order="F"), []
    for column, index in zip(bands.T, free, strict=True):
        cells, of_cell = _bands(found.shares[index], curves.get(index))
        column[:] = _at_cells(of_cell, places[:, index])
        shares.append(np.bincount(of_cell, cells, BANDS))
    chosen = choose_pairs(allowance, bands, labels, residuals, shares, people, share)
    return replace(found, pairs=[ChosenPair((free[a], free[b]), gain) for (a, b), gain in chosen])


def _bands(shares: np.ndarray, curve: Curve | None) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's share and band: by rank with one for the missing, or the commonest categories."""
    if curve is None:
        return shares, np.minimum(np.argsort(np.argsort(-shares, kind="stable")), BANDS - 1)
    bands = np.minimum(curve.ranks * (BANDS - 1), BANDS - 2).astype(int)
    return np.append(curve.shares, shares[-1]), np.append(bands, BANDS - 1)


def _at_cells(table: np.ndarray, places: np.ndarray) -> np.ndarray:
    return table[np.fmin(places, len(table) - 1).astype(np.intp)]  # NaN goes to the last
