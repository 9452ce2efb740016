"""Chernoff information: how well the best classifier can tell two distributions apart."""

from fairpriv_jax.chernoff.conformance import check_estimator
from fairpriv_jax.chernoff.difference import Difference, Verdict, signed_difference, verdict
from fairpriv_jax.chernoff.estimate import (
    FEWEST_ROWS,
    chernoff_information,
    from_log_ratios,
    noise_curves,
)
from fairpriv_jax.chernoff.folds import Recipe, cross_fit, paper_recipe
from fairpriv_jax.chernoff.isotropic import Case, IsotropicGroup, chernoff_difference, regime
from fairpriv_jax.chernoff.status import Estimate
from fairpriv_jax.chernoff.theory import (
    bayes_error_bound,
    error_exponents,
    gaussian_coefficient,
    information,
    overall_exponent,
    sampled_coefficient,
)
from fairpriv_jax.chernoff.tradeoff import TradeOff, trade_off_curves

# Names that are imported above and not listed here are for the other layers.
__all__ = [
    "Case",
    "Difference",
    "Estimate",
    "IsotropicGroup",
    "Recipe",
    "TradeOff",
    "Verdict",
    "bayes_error_bound",
    "check_estimator",
    "chernoff_difference",
    "chernoff_information",
    "cross_fit",
    "error_exponents",
    "from_log_ratios",
    "gaussian_coefficient",
    "information",
    "noise_curves",
    "overall_exponent",
    "paper_recipe",
    "regime",
    "sampled_coefficient",
    "signed_difference",
    "trade_off_curves",
    "verdict",
]
