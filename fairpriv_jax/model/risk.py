"""From a model's logit to the probability of the positive label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairpriv_jax.model.checks import flag, intact, numbers, rising


@dataclass(frozen=True)
class Calibration:
    """Adds the group's offset to a logit, and reads the log odds off a rising curve."""

    offsets: np.ndarray  # for each named group, and then for all others
    knots: np.ndarray
    log_odds: np.ndarray
    fitted: bool = True

    def probabilities(self, logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
        log_odds = np.interp(logits + self.offsets[groups], self.knots, self.log_odds)
        return np.exp(-np.logaddexp(0, -log_odds))

    @classmethod
    def from_saved(cls, saved: dict[str, Any], groups: int) -> "Calibration":
        knots = rising(numbers(saved["knots"], (None,), "the calibration"))
        intact(knots.size, "the calibration has no knots")
        return cls(
            numbers(saved["offsets"], (groups + 1,), "the calibration"),
            knots,
            rising(numbers(saved["log_odds"], knots.shape, "the calibration")),
            flag(saved["fitted"], "fitted"),
        )
