"""Group fairness: its measures, and stages that are fitted from counts."""

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.constraint import Prices, best_round
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import (
    STANDARDS,
    Metric,
    accuracy,
    confusion,
    disparate_impact,
    gap,
    gap_interval,
    rate_intervals,
    rates,
    standards_met,
)
from fairpriv_jax.fairness.reject import PaperRejectOption, RejectOption
from fairpriv_jax.fairness.repair import PaperRepair, Remapping, Repair
from fairpriv_jax.fairness.reweigh import Reweigh, Weights
from fairpriv_jax.fairness.scores import Thresholds
from fairpriv_jax.fairness.stages import Cell, Evidence, Exact, Rule, Stage, Transform
from fairpriv_jax.fairness.thresholds import GroupThresholds

__all__ = [
    "STANDARDS",
    "Cell",
    "Dataset",
    "Evidence",
    "Exact",
    "GroupThresholds",
    "Limit",
    "Measured",
    "Metric",
    "PaperRejectOption",
    "PaperRepair",
    "Prices",
    "RejectOption",
    "Remapping",
    "Repair",
    "Reweigh",
    "Rule",
    "Stage",
    "Thresholds",
    "Transform",
    "Weights",
    "accuracy",
    "best_round",
    "confusion",
    "disparate_impact",
    "gap",
    "gap_interval",
    "rate_intervals",
    "rates",
    "standards_met",
]
