"""How well a model's probabilities rank and match the test labels, overall and in each group."""

import numpy as np
import pandas as pd

_DECILES = 10
_USEFUL_AUC = 0.55


def by_group(
    probabilities: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int
) -> pd.DataFrame:
    """A row for each of so many groups."""
    members = (groups == group for group in range(count))
    return pd.DataFrame([figures(probabilities[own], labels[own]) for own in members], dtype=float)


def figures(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """The calibration error is the mean distance, over deciles, of probability from outcome."""
    if len(labels) == 0:
        return dict.fromkeys(["auc", "mean_probability", "label_rate", "calibration_error"])
    edges = np.quantile(probabilities, np.arange(1, _DECILES) / _DECILES, method="inverted_cdf")
    errors = np.bincount(np.searchsorted(edges, probabilities), labels - probabilities)
    return {
        "auc": _auc(probabilities, labels),
        "mean_probability": float(probabilities.mean()),
        "label_rate": float(labels.mean()),
        "calibration_error": float(np.abs(errors).sum() / len(labels)),
    }


def ranks_well(auc: float | None, labels: np.ndarray, people: int) -> bool:
    """Whether the AUC is clearly of use, by the standard error that it would have by chance."""
    return auc is not None and bool(auc - 1.96 / np.sqrt(12 * people * labels.var()) > _USEFUL_AUC)


def _auc(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The chance that a positive row outscores a negative one, with ties as halves."""
    negatives, positives = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not (len(negatives) and len(positives)):
        return None
    below = np.searchsorted(negatives, positives) + np.searchsorted(negatives, positives, "right")
    return float(below.mean() / 2 / len(negatives))
