"""Estimators of the log density ratio between two samples."""

from fairpriv_jax.ratio.classifier import Classifier
from fairpriv_jax.ratio.gaussian import GaussianFit, NaiveBayes
from fairpriv_jax.ratio.logistic import Logistic
from fairpriv_jax.ratio.protocol import Pair, RatioEstimator
from fairpriv_jax.ratio.time_score import TimeScore
from fairpriv_jax.ratio.training import Training

__all__ = [
    "Classifier",
    "GaussianFit",
    "Logistic",
    "NaiveBayes",
    "Pair",
    "RatioEstimator",
    "TimeScore",
    "Training",
]
