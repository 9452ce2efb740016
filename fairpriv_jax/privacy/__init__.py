"""DP-SGD, noisy counts and their accounting."""

from fairpriv_jax.privacy.accounting import (
    Accountant,
    account,
    calibrate,
    get_epsilon,
)
from fairpriv_jax.privacy.audit import epsilon_lower_bound
from fairpriv_jax.privacy.clipping import clipped_gradient_sum
from fairpriv_jax.privacy.counts import release_counts, visibility_threshold
from fairpriv_jax.privacy.dpsgd import dp_sgd, logistic_loss, microbatch_size_for
from fairpriv_jax.privacy.keys import secret_key
from fairpriv_jax.privacy.mechanism import Mechanism
from fairpriv_jax.privacy.perturbation import (
    gaussian_noise_multiplier,
    perturb_inputs,
    perturbation_epsilon,
    perturbation_variance,
)
from fairpriv_jax.privacy.training import Trained, fit

__all__ = [
    "Accountant",
    "Mechanism",
    "Trained",
    "account",
    "calibrate",
    "clipped_gradient_sum",
    "dp_sgd",
    "epsilon_lower_bound",
    "fit",
    "gaussian_noise_multiplier",
    "get_epsilon",
    "logistic_loss",
    "microbatch_size_for",
    "perturb_inputs",
    "perturbation_epsilon",
    "perturbation_variance",
    "release_counts",
    "secret_key",
    "visibility_threshold",
]
