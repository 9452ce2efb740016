"""DP-SGD, noisy counts and their accounting."""

from fairpriv_jax.privacy.accounting import (
    account,
    calibrate,
    get_epsilon,
)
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

__all__ = [
    "Mechanism",
    "account",
    "calibrate",
    "clipped_gradient_sum",
    "dp_sgd",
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
