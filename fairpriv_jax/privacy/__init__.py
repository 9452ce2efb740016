"""DP-SGD, input perturbation and their accounting."""

from fairpriv_jax.privacy.accounting import account, calibrate, get_epsilon
from fairpriv_jax.privacy.clipping import clipped_gradient_sum
from fairpriv_jax.privacy.dpsgd import dp_sgd, logistic_loss, microbatch_size_for
from fairpriv_jax.privacy.engine import Trained, fit
from fairpriv_jax.privacy.keys import fast_key, secret_key
from fairpriv_jax.privacy.lower_bound import epsilon_lower_bound
from fairpriv_jax.privacy.mechanism import Mechanism
from fairpriv_jax.privacy.perturbation import (
    gaussian_noise_multiplier,
    perturb_inputs,
    perturbation_epsilon,
    perturbation_variance,
)

# Names that are imported above and not listed here are for the other layers.
__all__ = [
    "Mechanism",
    "Trained",
    "account",
    "calibrate",
    "clipped_gradient_sum",
    "dp_sgd",
    "fast_key",
    "fit",
    "get_epsilon",
    "microbatch_size_for",
    "perturb_inputs",
    "perturbation_epsilon",
    "perturbation_variance",
    "secret_key",
]
