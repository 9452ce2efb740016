"""Input perturbation, and the exact Gaussian mechanism. All of it jits and differentiates."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.core import Scalar
from fairpriv_jax.errors import require
from fairpriv_jax.privacy.noise import standard_normal
from fairpriv_jax.roots import rising_root

Method = Literal["exact", "classical"]


def perturb_inputs(
    key: PRNGKeyArray,
    x: Float[Array, "n d"],
    *,
    noise_variance: Scalar,
    max_norm: Scalar | None = None,
) -> Float[Array, "n d"]:
    """Adds Gaussian noise to each row, once, so that anything trained on the result is covered.

    Args:
        key: Draws the noise. Use `secret_key()` for rows that are released.
        x: The rows.
        noise_variance: The variance of the noise in each entry.
        max_norm: Rows are first clipped to this norm, and a row that is not finite becomes 0. Only
            then does `perturbation_epsilon` apply.

    Returns:
        The noisy rows.

    Example:
        >>> perturb, x = jax.jit(privacy.perturb_inputs), np.array([[3.0, 4.0]])
        >>> print(perturb(privacy.fast_key(), x, noise_variance=0.0, max_norm=1.0))
        [[0.6 0.8]]
    """
    if max_norm is not None:
        squared = jnp.sum(x**2, axis=1, keepdims=True)
        x = jnp.where(
            jnp.isfinite(squared), x * max_norm / jnp.sqrt(jnp.maximum(squared, max_norm**2)), 0
        )
    return x + jnp.sqrt(noise_variance) * standard_normal(key, x.shape)


def perturbation_epsilon(
    *, noise_variance: Scalar, max_norm: Scalar, delta: Scalar, method: Method = "exact"
) -> Array:
    """ε for replacing one row's features, when rows are clipped to `max_norm`.

    It covers features alone: labels and groups get no protection.

    Args:
        noise_variance: The variance of the noise in each entry.
        max_norm: The norm to which rows were clipped.
        delta: δ.
        method: "exact", or "classical" for the Chernoff paper's Lemma 1, which holds up to ε = 1.

    Returns:
        ε. The classical method gives NaN above 1.

    Example:
        >>> print(privacy.perturbation_epsilon(noise_variance=100.0, max_norm=1.0, delta=1e-5))
        0.72...
    """
    noise_multiplier = jnp.sqrt(noise_variance) / (2 * max_norm)
    if _is_classical(method):
        epsilon = jnp.sqrt(2 * jnp.log(1.25 / delta)) / noise_multiplier
        return jnp.where(epsilon <= 1, epsilon, jnp.nan)
    log_epsilon = rising_root(
        lambda e: jnp.log(delta) - _log_delta(jnp.exp(e), noise_multiplier), -12, 12
    )
    return jnp.where((noise_multiplier > 0) & (log_epsilon < 11.99), jnp.exp(log_epsilon), jnp.inf)


def perturbation_variance(
    *, epsilon: Scalar, max_norm: Scalar, delta: Scalar, method: Method = "exact"
) -> Array:
    """The inverse of `perturbation_epsilon`.

    Args:
        epsilon: The ε to reach, for replacing one row's features.
        max_norm: The norm to which rows are clipped.
        delta: δ.
        method: "exact", or "classical" for the Chernoff paper's Lemma 1, which holds up to ε = 1.

    Returns:
        The `noise_variance` for `perturb_inputs`. The classical method gives NaN above ε = 1.

    Example:
        >>> print(privacy.perturbation_variance(epsilon=1.0, max_norm=1.0, delta=1e-5))
        55.6...
    """
    if _is_classical(method):
        return jnp.where(
            epsilon <= 1, 8 * max_norm**2 * jnp.log(1.25 / delta) / epsilon**2, jnp.nan
        )
    return (2 * max_norm * gaussian_noise_multiplier(epsilon=epsilon, delta=delta)) ** 2


@jax.jit
def gaussian_noise_multiplier(*, epsilon: Scalar, delta: Scalar) -> Array:
    """The noise at which one Gaussian release has exactly (ε, δ); Balle and Wang, 2018."""
    return jnp.exp(rising_root(lambda s: jnp.log(delta) - _log_delta(epsilon, jnp.exp(s)), -8, 12))


def _log_delta(epsilon: Scalar, noise_multiplier: Scalar) -> Array:
    half, shift = 0.5 / noise_multiplier, epsilon * noise_multiplier
    first, second = log_ndtr(half - shift), epsilon + log_ndtr(-half - shift)
    return first + jnp.log(-jnp.expm1(jnp.minimum(second - first, -1e-30)))


def _is_classical(method: str) -> bool:
    require(method in ("exact", "classical"), f"method {method!r} is not exact or classical.")
    return method == "classical"
