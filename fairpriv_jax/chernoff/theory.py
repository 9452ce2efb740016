"""Chernoff information and error exponents of known distributions.

All of it jits and differentiates.
Each quantity follows from the log coefficient Λ(u) = log ∫ p0^(1−u) p1^u, so the functions that
build Λ are apart from those that use it.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import Distribution

from fairpriv_jax.core import Scalar
from fairpriv_jax.roots import rising_root

LogCoefficient = Callable[[Array], Array]

_LARGEST_TILT = 32.0
_IMPOSSIBLE = -1e30  # a log density that stands for −∞, and keeps gradients finite


class Information(NamedTuple):
    """What `information` returns.

    Attributes:
        value: The Chernoff information, in nats.
        u: The exponent that minimises ∫ p0^(1−u) p1^u.

    Example:
        >>> print(f"{chernoff.information(lambda u: 2 * u * (u - 1)).u:.2f}")
        0.50
    """

    value: Array
    u: Array


class Exponents(NamedTuple):
    """What `error_exponents` returns. Each error rate is at most e^−exponent.

    Attributes:
        false_positive: The exponent of the false-positive rate.
        false_negative: The exponent of the false-negative rate.

    Example:
        >>> print(f"{chernoff.error_exponents(lambda u: 2 * u * (u - 1)).false_positive:.2f}")
        0.50
    """

    false_positive: Array
    false_negative: Array


def gaussian_coefficient(
    mean0: ArrayLike, covariance0: ArrayLike, mean1: ArrayLike, covariance1: ArrayLike
) -> LogCoefficient:
    """The log Chernoff coefficient of two Gaussians, in closed form.

    Args:
        mean0: The mean of P0.
        covariance0: Its covariance: a matrix, a vector of variances, or one variance.
        mean1: The mean of P1.
        covariance1: Its covariance.

    Returns:
        The function Λ(u) = log ∫ p0^(1−u) p1^u.

    Example:
        >>> print(f"{chernoff.gaussian_coefficient(0.0, 1.0, 2.0, 1.0)(0.5):.2f}")
        -0.50
    """
    shift = jnp.atleast_1d(jnp.asarray(mean1, float) - jnp.asarray(mean0, float))
    width = max(len(jnp.atleast_1d(part)) for part in (shift, covariance0, covariance1))
    shift = jnp.broadcast_to(shift, width)
    first, second = (
        c if c.ndim == 2 else c * jnp.eye(len(shift))
        for c in map(jnp.asarray, (covariance0, covariance1))
    )

    def log_determinant(covariance: Array) -> Array:
        return 2 * jnp.log(jnp.diag(jnp.linalg.cholesky(covariance))).sum()

    def log_coefficient(u: Array) -> Array:
        blend = u * first + (1 - u) * second
        spread = (
            log_determinant(blend) - u * log_determinant(first) - (1 - u) * log_determinant(second)
        )
        return -(u * (1 - u) * jnp.sum(shift * jnp.linalg.solve(blend, shift)) + spread) / 2

    return log_coefficient


def sampled_coefficient(
    key: PRNGKeyArray, p0: Distribution, p1: Distribution, *, draws: int = 200_000
) -> LogCoefficient:
    """The log Chernoff coefficient of two distributions, by importance sampling from their mixture.

    For u in (0, 1) the error is at most about √(e^C / draws). Gradients leave out any movement of
    a support's edge.

    Args:
        key: A JAX random key.
        p0: A numpyro distribution. Batch dimensions count as independent columns.
        p1: Another, over the same columns.
        draws: The draws from each.

    Returns:
        The function Λ(u) = log ∫ p0^(1−u) p1^u.

    Example:
        >>> from numpyro.distributions import Normal
        >>> key, p0, p1 = jax.random.key(0), Normal(0.0), Normal(2.0)
        >>> print(f"{chernoff.sampled_coefficient(key, p0, p1)(0.5):.1f}")  # doctest: +SKIP
        -0.5
    """
    first_key, second_key = jax.random.split(key)
    x = jnp.concatenate([p0.sample(first_key, (draws,)), p1.sample(second_key, (draws,))])
    # The draws and their density are held fixed, so no gradient has to pass through sampling.
    log_p0, log_p1 = _log_densities(p0, p1, jax.lax.stop_gradient(x))
    log_weight = -jax.lax.stop_gradient(jnp.logaddexp(log_p0, log_p1)) - jnp.log(draws)
    return lambda u: logsumexp(
        log_p0 + log_weight + u * (log_p1 - log_p0), where=jnp.minimum(log_p0, log_p1) > _IMPOSSIBLE
    )


def information(log_coefficient: LogCoefficient) -> Information:
    """The Chernoff information C = −min Λ, by bisection on the slope as in Nielsen (2022).

    Args:
        log_coefficient: Λ, from `gaussian_coefficient`, `sampled_coefficient` or your own formula.

    Returns:
        C in nats, and the u at which Λ is least.

    Example:
        >>> print(f"{chernoff.information(lambda u: 2 * u * (u - 1)).value:.2f}")
        0.50
    """
    u = _tilt(log_coefficient, 0.0, 0.0, 1.0)
    return Information(-log_coefficient(u), u)


def error_exponents(log_coefficient: LogCoefficient, threshold: Scalar = 0.0) -> Exponents:
    """The error exponents of the likelihood-ratio test log p1/p0 > `threshold`.

    Args:
        log_coefficient: Λ, as for `information`.
        threshold: The test's threshold.

    Returns:
        The exponents of the false-positive and false-negative rates.

    Example:
        >>> exponents = chernoff.error_exponents(lambda u: 2 * u * (u - 1), threshold=2.0)
        >>> print(f"{exponents.false_positive:.2f}")
        2.00
    """
    u = _tilt(log_coefficient, threshold, -_LARGEST_TILT, _LARGEST_TILT + 1)
    above, below = jnp.maximum(u, 0.0), jnp.minimum(u, 1.0)
    return Exponents(
        jnp.maximum(above * threshold - log_coefficient(above), 0.0) * (u > 0),
        jnp.maximum((below - 1) * threshold - log_coefficient(below), 0.0) * (u < 1),
    )


def overall_exponent(
    log_coefficient: LogCoefficient, *, prior: Scalar = 0.5, threshold: Scalar = 0.0
) -> Array:
    """The exponent of a likelihood-ratio test's overall error (the paper's Definition B.3).

    Args:
        log_coefficient: Λ, as for `information`.
        prior: The share of rows that are positive.
        threshold: The test's threshold on log p1/p0.

    Returns:
        The smaller of the two error exponents, after weighting each by its class's share.

    Example:
        >>> print(f"{chernoff.overall_exponent(lambda u: 2 * u * (u - 1), prior=0.4):.2f}")
        0.32
    """
    false_positive, false_negative = error_exponents(log_coefficient, threshold)
    return jnp.minimum(
        false_positive - jnp.log(2 * (1 - prior)), false_negative - jnp.log(2 * prior)
    )


def bayes_error_bound(log_coefficient: LogCoefficient, *, prior: Scalar = 0.5) -> Array:
    """The Chernoff bound on the best classifier's error.

    Args:
        log_coefficient: Λ, as for `information`.
        prior: The share of rows that are positive.

    Returns:
        An upper bound on the Bayes error. It is e^−C / 2 at equal priors.

    Example:
        >>> print(f"{chernoff.bayes_error_bound(lambda u: 2 * u * (u - 1)):.2f}")
        0.30
    """

    def weighted(u: Array) -> Array:
        return (1 - u) * jnp.log1p(-prior) + u * jnp.log(prior) + log_coefficient(u)

    return jnp.exp(-information(weighted).value)


def _tilt(log_coefficient: LogCoefficient, slope: Scalar, low: float, high: float) -> Array:
    """The u at which Λ has this slope. By the envelope theorem, it needs no gradient."""

    def excess(u: Array) -> Array:
        value, gradient = jax.value_and_grad(log_coefficient)(u)
        return jnp.where(jnp.isfinite(value), gradient - slope, u - 0.5)  # Λ can end outside [0, 1]

    return jax.lax.stop_gradient(rising_root(excess, low, high))


def _log_densities(p0: Distribution, p1: Distribution, x: Array) -> Array:
    """In turn, by a loop, since XLA would otherwise run the two side by side.

    In jaxlib 0.10 a batched triangular solve, as in a mixture of Gaussians, holds one of XLA's
    threads while it waits for others. Two at once deadlock a machine with two cores.
    """
    branches = [lambda p=p: _log_density(p, x) for p in (p0, p1)]
    return jax.lax.map(lambda index: jax.lax.switch(index, branches), jnp.arange(2))


def _log_density(distribution: Distribution, x: Array) -> Array:
    """A row's log density, or `_IMPOSSIBLE` outside the support."""
    inside = distribution.support(x)
    mask = jnp.expand_dims(inside, range(inside.ndim, x.ndim))
    log_density = distribution.log_prob(jnp.where(mask, x, distribution.support.feasible_like(x)))
    total = jnp.where(inside, log_density, -jnp.inf).reshape(len(x), -1).sum(1)
    return jnp.maximum(total, _IMPOSSIBLE)
