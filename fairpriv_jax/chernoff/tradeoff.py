"""Fairness-accuracy curves of split classifiers, one for each group, under input noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.chernoff.estimate import Samples, over_noise
from fairpriv_jax.chernoff.folds import Recipe, cross_fitted_scores
from fairpriv_jax.choices import Rate
from fairpriv_jax.errors import require
from fairpriv_jax.progress import Progress, silent
from fairpriv_jax.ratio import Logistic, RatioEstimator

_DEFAULT = Logistic()
_SHARES = np.linspace(0, 1, 25) ** 2  # of the unconstrained gap; dense near 0 for a log scale
_WINDOWS = np.linspace(0, 1, 101)


class TradeOff(NamedTuple):
    """Accuracy at each limit on the fairness gap. Each field has shape (noise variances, limits).

    Attributes:
        gap: The limits, from 0 to the gap of the best unconstrained classifiers.
        one_group: The accuracy if the group with the best rate keeps its threshold, as in the
            Chernoff paper.
        front: The accuracy if every threshold may move.

    Example:
        >>> curves = chernoff.TradeOff(*np.array([[0.0, 0.2], [0.7, 0.9], [0.8, 0.9]]))
        >>> print(curves.slope(curves.front).round(2))
        0.5
    """

    gap: np.ndarray
    one_group: np.ndarray
    front: np.ndarray

    def slope(self, accuracy: np.ndarray) -> np.ndarray:
        """The accuracy lost for each unit of gap closed, over the whole of that curve."""
        with np.errstate(invalid="ignore"):
            return (accuracy[..., -1] - accuracy[..., 0]) / self.gap[..., -1]


def trade_off_curves(
    key: PRNGKeyArray,
    samples: Samples,
    noise_variances: Sequence[float],
    *,
    classifier: RatioEstimator = _DEFAULT,
    metric: Rate = "tpr",
    progress: Progress = silent,
) -> TradeOff:
    """Fairness-accuracy curves of one classifier for each group, under Gaussian input noise.

    Classifiers are fitted on noisy rows, and scored on other noisy rows.

    Args:
        key: A JAX random key.
        samples: Each group's negative rows and positive rows.
        noise_variances: Variances of the noise added to each column.
        classifier: A density-ratio estimator, whose log ratio is the classifier's score.
        metric: The rate to equalise: "tpr" for true positives, or "fpr" for false positives.
        progress: Called with the runs done and the runs in all.

    Returns:
        The curves at each noise variance.

    Example:
        >>> z = np.random.default_rng(0).normal(size=(4, 5000))
        >>> key, groups = jax.random.key(0), [(z[0], z[1] + 1), (z[2], z[3] + 3)]
        >>> chernoff.trade_off_curves(key, groups, [0]).gap[:, -1].round(1)  # doctest: +SKIP
        array([0.2])
    """
    require(metric in ("tpr", "fpr"), f"metric {metric!r} is not tpr or fpr.")
    recipe = Recipe(classifier, folds=2)
    scores = over_noise(
        cross_fitted_scores, key, samples, noise_variances, recipe, progress=progress
    )
    curves = []
    for terms, members in zip(
        scores.held_out.swapaxes(0, 1), scores.membership.swapaxes(0, 1), strict=True
    ):
        groups = [
            [log_ratio[label > 0] for label in labels]
            for log_ratio, labels in zip(terms.sum(-1), members, strict=True)
        ]
        # The false-positive rate is the true-positive rate's mirror image.
        curves.append(_curve(groups if metric == "tpr" else [[-p, -n] for n, p in groups]))
    return TradeOff(*map(np.stack, zip(*curves, strict=True)))


def _curve(groups: list[list[np.ndarray]]) -> TradeOff:
    """From each group's log ratios at its negative and positive rows."""
    natural = np.array([(p > np.log(len(n) / len(p))).mean() for n, p in groups])
    gaps = np.ptp(natural) * _SHARES[:, None]
    # Each group takes the rate nearest its own best, within a window as wide as the gap.
    top = np.broadcast_to(natural.max(), gaps.shape)
    lowest = natural.min() + gaps
    ceilings = np.hstack([top, lowest + (top - lowest) * _WINDOWS])
    correct = np.zeros_like(ceilings)
    for (negative, positive), own in zip(groups, natural, strict=True):
        rates = np.clip(own, ceilings - gaps, ceilings)
        thresholds = np.interp(1 - rates, np.linspace(0, 1, len(positive)), np.sort(positive))
        correct += rates * len(positive) + np.searchsorted(np.sort(negative), thresholds)
    accuracy = correct / sum(len(n) + len(p) for n, p in groups)
    return TradeOff(gaps[:, 0], accuracy[:, 0], accuracy.max(1))
