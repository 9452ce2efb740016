"""Chooses, within the budget, a few pairs of columns that tell more together than apart, or none.

One noisy number for each pair makes a short list. Noisy counts then test each on it against an
additive logistic model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, expit

from fairpriv_jax.pipeline.ledger import Allowance

BANDS = 6  # for each column
MOST_PAIRS = 4
_SHORT_LIST = 12
_LIST_SHARE = 0.55
_THIN = 0.03  # a band with a smaller share of the people is not scored
_FALSE_ALARM = 0.002  # for each pair on the list
_BANDING = 0.015  # the error in a chance, as bands of an additive model are not quite additive
_LEAST_GAIN = 0.001  # in log likelihood, for each person
_CHUNK_CELLS = 2**22


class ChosenPair(NamedTuple):
    columns: tuple[int, int]
    gain: float  # over an additive model, in log likelihood for each person


def choose_pairs(
    allowance: Allowance,
    bands: np.ndarray,
    labels: np.ndarray,
    residuals: np.ndarray,
    shares: Sequence[np.ndarray],
    people: int,
    share: float,
) -> list[ChosenPair]:
    """`bands` has each person's band in each column, and `shares` the bands' noisy shares.

    `residuals` are the two `label_residuals`.

    Guarantee: `bands` and `labels` are read only through the allowance.
    """
    pairs = np.transpose(np.triu_indices(bands.shape[1], 1))
    counts = _counts(bands, labels)[:, pairs[:, 0], :, pairs[:, 1]]
    if len(pairs) > _SHORT_LIST:
        scores = _departures(np.tensordot(counts, residuals, (1, 0)), np.array(shares)[pairs])
        noisy = allowance.release_scores(scores, share * _LIST_SHARE)
        listed = np.argsort(-noisy, kind="stable")[:_SHORT_LIST]
        pairs, counts, share = (
            pairs[listed],
            counts[listed],
            share * (1 - _LIST_SHARE),
        )
    noisy = np.reshape(allowance.release([own.ravel() for own in counts], share), counts.shape)
    gains = [_gain(own, allowance.std(len(pairs), share)) / people for own in noisy]
    best = np.argsort(gains, kind="stable")[::-1][:MOST_PAIRS]
    return [ChosenPair(tuple(pairs[i].tolist()), gains[i]) for i in best if gains[i] > _LEAST_GAIN]


def _counts(bands: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """People by label, column, band, other column and its band."""
    width = bands.shape[1] * BANDS
    counts, chunk = np.zeros((2, width, width), np.int64), _CHUNK_CELLS // width
    for label, total in enumerate(counts):
        own = bands[labels == label]
        for start in range(0, len(own), chunk):
            marks = np.eye(BANDS, dtype=np.float32).take(own[start : start + chunk], 0)
            total += (marks.reshape(-1, width).T @ marks.reshape(-1, width)).astype(np.int64)
    return counts.reshape(2, *2 * (bands.shape[1], BANDS))


def _departures(sums: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How far each table of residuals is from additive, scaled so that one person moves it by 1."""
    is_thick = shares >= _THIN
    weights = is_thick * shares / np.maximum((is_thick * shares).sum(-1, keepdims=True), _THIN)
    centring = (np.eye(BANDS) - weights[..., None]) * is_thick[..., None, :]
    centred = centring[:, 0] @ sums @ centring[:, 1].swapaxes(1, 2)
    reach = np.abs(centring).sum(-2).max(-1).prod(-1)
    return np.abs(centred).sum((1, 2)) / np.maximum(reach, 1.0)


def _gain(counts: np.ndarray, std: float) -> float:
    """Over the best additive fit, in log likelihood. It is 0 unless noise cannot explain it."""
    negatives, positives = counts.reshape(2, -1)
    kept = negatives + positives > 3 * std + 10
    negatives, positives = negatives[kept], positives[kept]
    first, second = np.divmod(np.flatnonzero(kept), BANDS)
    design = np.hstack([np.eye(BANDS)[first], np.eye(BANDS)[second]])
    freedom = kept.sum() - (len(set(first)) + len(set(second)) - 1)
    if freedom < 1 or not kept.any():
        return 0.0
    totals, effects = negatives + positives, np.zeros(2 * BANDS)
    for _ in range(12):  # Newton's steps, under a weak prior
        chances = expit(design @ effects)
        errors, sampling = positives - totals * chances, totals * chances * (1 - chances) + 1
        curvature = design.T @ (sampling[:, None] * design) + np.eye(2 * BANDS)
        effects += np.linalg.solve(curvature, design.T @ errors - effects).clip(-1, 1)
    noise = std**2 * (chances**2 + (1 - chances) ** 2) + (_BANDING * totals) ** 2
    if np.sum(errors**2 / (sampling + noise)) < chdtri(freedom, _FALSE_ALARM):
        return 0.0
    return float(np.sum((errors**2 - noise - sampling) / (sampling + std)) / 2)
