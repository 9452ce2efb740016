"""Narrows a table that has more columns than its rows can pay for, to those that tell the most."""

import math
from collections.abc import Sequence

import numpy as np

from fairpriv_jax.model import Coded, Column, Values
from fairpriv_jax.pipeline.ledger import Allowance

_LABEL_SHARE = 0.02
_ROUND_SHARES = 0.58, 0.28, 0.12  # each round drops columns, so the next has less noise
_LONE_ROWS = 2.0  # a category must gain more than so many rows could by chance


def screened(
    allowance: Allowance, columns: Sequence[Column], values: Values, labels: np.ndarray, most: int
) -> tuple[Column, ...]:
    """At most so many of the columns, in their order.

    Guarantee: `values` and `labels`, a row for each person, are read only through the allowance.
    """
    if len(columns) <= most:
        return tuple(columns)
    residuals = label_residuals(allowance, labels, _LABEL_SHARE)[labels.astype(int)]
    scores = np.array([_association(values[column.name], residuals) for column in columns])
    left, evidence = np.arange(len(columns)), np.zeros(len(columns))
    sizes = np.geomspace(len(columns), most, len(_ROUND_SHARES) + 1)[1:]
    for share, size in zip(_ROUND_SHARES, sizes, strict=True):
        noisy = allowance.release_scores(scores[left], share)
        evidence[left] += noisy / allowance.std(len(left), share) ** 2
        left = left[np.argsort(-evidence[left], kind="stable")[: round(size)]]
    return tuple(columns[index] for index in np.sort(left).tolist())


def label_residuals(allowance: Allowance, labels: np.ndarray, share: float) -> np.ndarray:
    """Each label less the noisy mean label, scaled so that the larger has size 1."""
    (counts,) = allowance.release([np.bincount(labels.astype(int), minlength=2)], share)
    negatives, positives = np.maximum(counts, math.ceil(allowance.std(share=share)))
    return np.array([-positives, negatives]) / max(negatives, positives)


def _association(values: np.ndarray | Coded, residuals: np.ndarray) -> float:
    """The most residual that a range of values or a set of categories holds. It needs no bounds.

    One row changes the sum over any such set by at most its own residual.
    """
    if isinstance(values, Coded):
        sums = np.bincount(values.folded().codes + 1, residuals)
        return float(np.maximum(sums - _LONE_ROWS, 0).sum())
    sums = np.bincount(np.unique(values, return_inverse=True)[1], residuals)
    return float(np.ptp(np.append(0, np.cumsum(sums))))
