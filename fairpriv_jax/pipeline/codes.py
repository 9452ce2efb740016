"""Finds numeric columns whose neighbouring values mean unlike things, as integer codes do."""

from collections.abc import Mapping

import numpy as np

from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.pipeline.scales import Curve

_REACH = 1.5  # the most that one person moves a column's roughness
_SIGNIFICANT = 2.5  # standard deviations of noise


def roughness(
    allowance: Allowance,
    curves: Mapping[int, Curve],
    places: np.ndarray,
    residuals: np.ndarray,
    people: int,
    share: float,
) -> dict[int, float]:
    """For each rough column, the residual a person that its knots hold and no one range does.

    Guarantee: `places` and `residuals`, of size at most 1, are read only through the allowance.
    """
    scores, by_chance = [], []
    for index, curve in curves.items():
        knots = np.rint(places[:, index] * ((len(curve.at_counted) - 1) / INTERVALS))
        sums = np.bincount(knots[~np.isnan(knots)].astype(int), residuals[~np.isnan(knots)], 1)
        scores.append(np.abs(sums).sum() / 2 - np.ptp(np.append(0, np.cumsum(sums))))
        by_chance.append(np.sqrt(people * curve.at_counted / (2 * np.pi)).sum())
    excess = _REACH * allowance.release_scores(np.array(scores) / _REACH, share) - by_chance
    least = _SIGNIFICANT * _REACH * allowance.std(len(curves), share)
    return {i: own / people for i, own in zip(curves, excess, strict=True) if own > least}
