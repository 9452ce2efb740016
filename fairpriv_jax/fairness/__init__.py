"""Group fairness: its measures, and stages that are fitted from counts."""

from fairpriv_jax.fairness.metrics import (
    accuracy,
    confusion,
    parity_gap,
    parity_gap_interval,
    positive_rates,
)
from fairpriv_jax.fairness.thresholds import (
    Thresholds,
    fit_thresholds,
    misses_limit,
    score_histogram,
)

__all__ = [
    "Thresholds",
    "accuracy",
    "confusion",
    "fit_thresholds",
    "misses_limit",
    "parity_gap",
    "parity_gap_interval",
    "positive_rates",
    "score_histogram",
]
