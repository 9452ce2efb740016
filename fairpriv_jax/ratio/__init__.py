"""Estimators of the log density ratio between two samples."""

from fairpriv_jax.ratio.gaussian import GaussianFit
from fairpriv_jax.ratio.protocol import Pair, RatioEstimator
from fairpriv_jax.ratio.time_score import TimeScore

__all__ = ["GaussianFit", "Pair", "RatioEstimator", "TimeScore"]
