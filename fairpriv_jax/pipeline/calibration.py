"""Fits, within the budget, the rising curve from a model's logit to the true log odds.

Clipping keeps a logistic model from being calibrated, however little noise there is.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, logit

from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.pipeline.scales import distribution

_EDGES = 3 * logit(np.linspace(0.01, 0.99, 41))  # for the first count, which finds the quantiles
_FIRST_SHARE = 0.2
_KNOT_LEVELS = np.array([0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99])
_POINTS = 4  # that stand for a bin's scores
_BIN_PEOPLE = 12  # in standard deviations of the noise
# The prior's standard deviations: of the level, the mean log slope, and each change in that.
_LEVEL, _SLOPE, _BEND = 2.0, 0.6, 0.45
_PIN, _PIN_NOISE = 0.004, 3  # in the mean probability, and for each share of the rows that noise is
_FAR = 30.0  # the curve goes on straight for so many logits


class Sample(NamedTuple):
    """A random row for each person, which stands for `weights` of their rows, up to `most`."""

    logits: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    most: int


def calibration_curve(
    allowance: Allowance, sample: Sample, people: int, *, pinned: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Rising knots on the logit, and the log odds at each.

    If it is `pinned`, a logit of 0 gets even odds, unless that would clearly change the
    probabilities. The likelier label is then the decision.

    Guarantee: the sample is read only through the allowance.
    """
    logits, labels, weights, most = sample

    def counted(cells: np.ndarray, size: int, share: float) -> np.ndarray:
        return allowance.release([np.bincount(cells, weights, size).astype(int)], share, unit=most)[
            0
        ]

    sizes = counted(np.searchsorted(_EDGES[1:-1], logits), len(_EDGES) - 1, _FIRST_SHARE)
    rows = np.clip(sizes.sum(), people, most * people)
    below = np.append(0, np.cumsum(distribution(sizes / rows) + 1e-9))

    def quantiles(levels: np.ndarray) -> np.ndarray:
        return np.interp(levels, below, _EDGES)

    std = most * allowance.std(share=1 - _FIRST_SHARE)
    bins = int(np.clip(rows / (_BIN_PEOPLE * std), 3, 20))
    cells = np.searchsorted(quantiles(np.arange(1, bins) / bins), logits) + bins * labels
    negatives, positives = counted(cells, 2 * bins, 1 - _FIRST_SHARE).reshape(2, bins)
    totals = np.maximum(negatives + positives, 1)
    points = quantiles((np.arange(bins * _POINTS) + 0.5) / (bins * _POINTS))
    knots = quantiles(_KNOT_LEVELS)
    knots = np.concatenate([knots[:1] - _FAR, knots[1:-1], knots[-1:] + _FAR])
    middle = len(knots) // 2

    def log_odds(parameters: np.ndarray) -> np.ndarray:
        rises = np.append(0, np.cumsum(np.exp(parameters[1:]) * np.diff(knots)))
        return parameters[0] + rises - rises[middle]

    def misfits(parameters: np.ndarray) -> np.ndarray:
        chances = expit(np.interp(points, knots, log_odds(parameters))).reshape(bins, -1).mean(1)
        seen = np.clip(positives / totals, 0.05, 0.95)
        variances = totals * seen * (1 - seen) + std**2 * (seen**2 + (1 - seen) ** 2)
        level, slopes = parameters[0] - knots[middle], parameters[1:]
        priors = [level / _LEVEL, slopes.mean() / _SLOPE, *np.diff(slopes) / _BEND]
        return np.append((positives - totals * chances) / np.sqrt(variances), priors)

    start = np.append(knots[middle] / 2, np.zeros(len(knots) - 1))
    values = log_odds(least_squares(misfits, start).x)
    agree = knots * values > 0
    through, at = (np.sort(np.append(own[agree], 0)) for own in (knots, values))
    change = expit(np.interp(points, through, at)) - expit(np.interp(points, knots, values))
    is_near = np.abs(change).mean() < _PIN + _PIN_NOISE * std / rows
    return (through, at) if pinned and is_near else (knots, values)
