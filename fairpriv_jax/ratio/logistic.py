"""Logistic regression as a model of the log ratio."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.core import pytree
from fairpriv_jax.ratio.protocol import Pair

_RIDGE = 1.0
_NEWTON_STEPS = 12


def linear(coefficients: Float[Array, " k+1"], basis: Float[Array, "n k"]) -> Float[Array, " n"]:
    return jnp.dot(basis, coefficients[:-1], precision="highest") + coefficients[-1]


@jax.default_matmul_precision("highest")
def fit_logistic(
    basis: Float[Array, "n k"], membership: Float[Array, "2 n"], start: Float[Array, " k"]
) -> Float[Array, " k+1"]:
    """Coefficients for `linear`, lightly shrunk to `start`, and differentiable in `membership`."""
    design = jnp.concatenate([basis, jnp.ones((len(basis), 1))], axis=1)
    start, fixed = jnp.append(start, 0.0), jax.lax.stop_gradient(membership)

    def logits(coefficients: Array, membership: Array) -> Array:
        sizes = membership.sum(1)
        return design @ coefficients + jnp.log(sizes[1] / sizes[0])

    def loss(coefficients: Array) -> Array:
        logit = logits(coefficients, fixed)
        misfit = fixed.sum(0) @ jax.nn.softplus(logit * (fixed[0] - fixed[1]))
        return misfit + _RIDGE / 2 * jnp.sum((coefficients - start) ** 2)

    def newton_direction(coefficients: Array, membership: Array) -> Array:
        p = jax.nn.sigmoid(logits(coefficients, membership))
        gradient = (membership.sum(0) * p - membership[1]) @ design + _RIDGE * (
            coefficients - start
        )
        curvature = jax.lax.stop_gradient(membership.sum(0) * p * (1 - p))
        hessian = (design.T * curvature) @ design + _RIDGE * jnp.eye(len(start))
        return -jnp.linalg.solve(hessian, gradient)

    def descend(_: Array, coefficients: Array) -> Array:
        lengths = jnp.array([0.0, 0.02, 0.25, 1.0])[:, None]
        trials = coefficients + lengths * jnp.nan_to_num(newton_direction(coefficients, fixed))
        return trials[jnp.nanargmin(jax.vmap(loss)(trials))]

    # Newton's method is safe from 0, where no row's probability has saturated.
    coefficients = jax.lax.fori_loop(0, _NEWTON_STEPS, descend, jnp.zeros_like(start))
    # At the optimum a Newton step is zero, and its derivative is that of the optimum itself.
    step = newton_direction(coefficients, membership)
    return coefficients + step - jax.lax.stop_gradient(step)


@pytree
class Logistic:
    """A baseline estimator with no settings: logistic regression, so the log ratio is linear.

    Example:
        >>> coefficients = jnp.array([2.0, -2.0])  # a slope, then the intercept
        >>> ratio.Logistic().log_ratio(coefficients, jnp.array([[3.0]])).tolist()
        [[4.0]]
    """

    def fit(self, key: PRNGKeyArray, pair: Pair) -> Float[Array, " d+1"]:
        return fit_logistic(pair.noisy_rows(key), pair.membership(), jnp.zeros(pair.rows.shape[1]))

    def log_ratio(self, fitted: Array, x: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        return linear(fitted, x)[:, None]
