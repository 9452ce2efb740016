"""Chernoff information and its interval, from log ratios at held-out rows.

Averaging rᵘ over P0 alone misses the overlap of the two distributions once C is large. Averaging
rᵘ / (n0 + n1·r) over both samples does not, but needs a calibrated r, so the log ratio is first
recalibrated by logistic regression. The result is the information that the fitted ratio has
found, and a poor fit makes it too low.
"""

from enum import IntEnum

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.chernoff.exponent import best_exponent
from fairpriv_jax.core import pytree

_Z = 1.96
_FEWEST_CONFUSABLE = 8  # rows that the best classifier would get wrong
_RIDGE = 1.0
_NEWTON_STEPS = 12


class Status(IntEnum):
    OK = 0
    SEPARATED = 1
    TIED = 2
    FAILED = 3


_REASONS = {
    Status.OK: "",
    Status.SEPARATED: "too few rows lie where the two samples overlap",
    Status.TIED: "a column has heavy ties, so there is no density without noise",
    Status.FAILED: "the fit gave log ratios that are not finite",
}


@pytree
class Estimate:
    """Chernoff information in nats, with a 95% interval and the optimal exponent `u`.

    When it is not `reliable`, `value` is only a lower bound, and `upper` is infinite.
    """

    value: Float[Array, "..."]
    lower: Float[Array, "..."]
    upper: Float[Array, "..."]
    u: Float[Array, "..."]
    status: Int[Array, "..."]

    @property
    def reliable(self) -> Bool[Array, "..."]:
        return self.status == int(Status.OK)

    @property
    def reason(self) -> str:
        """Why a single estimate is not reliable; empty when it is."""
        return _REASONS[Status(int(self.status))]


def read_out(
    terms: Float[Array, "n terms"],
    membership: Float[Array, "2 n"],
    *,
    tied: bool | Bool[Array, ""] = False,
) -> Estimate:
    """Estimates C from `terms` that sum to log p1/p0 at rows which the fit did not see."""
    real = membership.sum(0) > 0
    failed = ~jnp.all(jnp.isfinite(terms) | ~real[:, None])
    terms = jnp.where(real[:, None] & ~failed, jnp.clip(terms, -1e4, 1e4), 0.0)
    with jax.default_matmul_precision("highest"):
        # Reweight the terms, then bend their sum, each time starting from no change.
        score = _calibrated(terms, jnp.ones(terms.shape[1]), membership)
        bends = jnp.stack([score, jnp.arcsinh(score), jnp.hypot(1.0, score)], axis=1)
        log_ratio, pull_back = jax.vjp(
            lambda m: _calibrated(bends, jnp.array([1.0, 0.0, 0.0]), m), membership
        )
        u = best_exponent(lambda u: _log_coefficient(u, log_ratio, membership))
        log_coefficient, (through_ratio, direct) = jax.value_and_grad(_log_coefficient, (1, 2))(
            u, log_ratio, membership
        )
        # The infinitesimal jackknife: a row's influence is the derivative in its weight.
        influence = (direct + pull_back(through_ratio)[0]) * membership
    value = jnp.maximum(-log_coefficient, 0.0)
    sampling_error = _Z * jnp.linalg.norm(influence) + 2 / membership.sum(1).min()
    # The more that calibration had to mend, the more is likely to be missing still.
    fit_error = jnp.maximum(value - _holder_bound(u, terms.sum(1), membership), 0.0)
    lower = jnp.maximum(value - sampling_error, 0.0)
    upper = value + jnp.hypot(sampling_error, jnp.minimum(fit_error, value))

    sizes = membership.sum(1)
    confusable = real @ jax.nn.sigmoid(-jnp.abs(log_ratio + jnp.log(sizes[1] / sizes[0])))
    separated = confusable < _FEWEST_CONFUSABLE
    lower = jnp.where(separated, _error_rate_bound(terms.sum(1), membership), lower)
    status = jnp.select(
        [failed, separated, jnp.asarray(tied)],
        [int(Status.FAILED), int(Status.SEPARATED), int(Status.TIED)],
        int(Status.OK),
    )
    reliable = status == int(Status.OK)
    return Estimate(
        jnp.where(reliable, value, lower), lower, jnp.where(reliable, upper, jnp.inf), u, status
    )


def _log_coefficient(u: Array, log_ratio: Array, membership: Array) -> Array:
    log_sizes = jnp.log(membership.sum(1))
    log_terms = u * log_ratio - jnp.logaddexp(log_sizes[0], log_sizes[1] + log_ratio)
    return jnp.log(membership.sum(0) @ jnp.exp(log_terms) + 1e-30)


def _holder_bound(u: Array, score: Array, membership: Array) -> Array:
    """A lower bound on C for any score, which is tight at the true log ratio."""
    exponents = jnp.stack([u * score, (u - 1) * score])
    log_means = logsumexp(exponents, axis=1, where=membership > 0) - jnp.log(membership.sum(1))
    return -(1 - u) * log_means[0] - u * log_means[1]


def _error_rate_bound(log_ratio: Array, membership: Array) -> Array:
    """C ≥ −½·log(4e(1−e)) for any classifier's balanced error e, here at its upper limit."""
    wrong = (membership * jnp.stack([log_ratio > 0, log_ratio <= 0])).sum(1)
    error = jnp.minimum(jnp.mean((wrong + 2 * jnp.sqrt(wrong) + 3) / membership.sum(1)), 0.5)
    return -0.5 * jnp.log(4 * error * (1 - error))


def _calibrated(basis: Array, start: Array, membership: Array) -> Float[Array, " n"]:
    """The log ratio that logistic regression on `basis` fits, differentiable in `membership`."""
    basis = jnp.concatenate([basis, jnp.ones((len(basis), 1))], axis=1)
    start = jnp.append(start, 0.0)
    fixed = jax.lax.stop_gradient(membership)

    def logits(coefficients: Array, membership: Array) -> Array:
        sizes = membership.sum(1)
        return basis @ coefficients + jnp.log(sizes[1] / sizes[0])

    def loss(coefficients: Array) -> Array:
        logit = logits(coefficients, fixed)
        misfit = fixed[0] @ jax.nn.softplus(logit) + fixed[1] @ jax.nn.softplus(-logit)
        return misfit + _RIDGE / 2 * jnp.sum((coefficients - start) ** 2)

    def newton_direction(coefficients: Array, membership: Array) -> Array:
        p = jax.nn.sigmoid(logits(coefficients, membership))
        gradient = (membership.sum(0) * p - membership[1]) @ basis + _RIDGE * (coefficients - start)
        curvature = jax.lax.stop_gradient(membership.sum(0) * p * (1 - p))
        hessian = (basis.T * curvature) @ basis + _RIDGE * jnp.eye(len(start))
        return -jnp.linalg.solve(hessian, gradient)

    def descend(_: Array, coefficients: Array) -> Array:
        lengths = jnp.array([0.0, 0.01, 0.1, 0.4, 1.0])[:, None]
        trials = coefficients + lengths * jnp.nan_to_num(newton_direction(coefficients, fixed))
        return trials[jnp.nanargmin(jax.vmap(loss)(trials))]

    coefficients = jax.lax.fori_loop(0, _NEWTON_STEPS, descend, start)
    # At the optimum a Newton step is zero, and its derivative is that of the optimum itself.
    step = newton_direction(coefficients, membership)
    return basis @ (coefficients + step - jax.lax.stop_gradient(step))
