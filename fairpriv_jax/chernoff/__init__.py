"""Chernoff information: how well the best classifier can tell two distributions apart."""

from fairpriv_jax.chernoff.difference import Difference, Verdict, signed_difference, verdict
from fairpriv_jax.chernoff.estimate import (
    FEWEST_ROWS,
    chernoff_information,
    cross_fit,
    noise_curves,
)
from fairpriv_jax.chernoff.readout import Estimate, read_out

__all__ = [
    "FEWEST_ROWS",
    "Difference",
    "Estimate",
    "Verdict",
    "chernoff_information",
    "cross_fit",
    "noise_curves",
    "read_out",
    "signed_difference",
    "verdict",
]
