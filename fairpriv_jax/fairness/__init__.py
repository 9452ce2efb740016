"""Group fairness: its measures, and stages that are fitted from counts."""

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.constraint import Multipliers
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import (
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

# Names that are imported above and not listed here are for the other layers.
__all__ = [
    "Dataset",
    "Evidence",
    "Exact",
    "GroupThresholds",
    "Limit",
    "PaperRejectOption",
    "PaperRepair",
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
    "confusion",
    "disparate_impact",
    "gap",
    "gap_interval",
    "rate_intervals",
    "rates",
    "standards_met",
]
