"""An exact Gaussian process on the unit cube, for standardised targets.

Observations have a fixed capacity and a mask, so a growing history does not recompile. Call these
functions under `jax.enable_x64`.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from fairpriv_jax.core import pytree

Hyperparameters = dict[str, Array]
"""`length_scales`, one for each input, and the `variance` and `noise` of the targets."""

_JITTER = 1e-8
_KEPT_NOISE = 1e-4  # in a scenario, so that close observations stay well conditioned
_OFFSET = 1.0  # the variance of an unknown constant mean


@pytree
class Observations:
    inputs: Float[Array, "capacity d"]
    targets: Float[Array, "*scenarios capacity"]
    mask: Bool[Array, " capacity"]


@pytree
class Posterior:
    hyperparameters: Hyperparameters
    observations: Observations
    inverse_factor: Float[Array, "capacity capacity"]  # of the covariance's Cholesky factor
    whitened_targets: Float[Array, "*scenarios capacity"]

    def predict(
        self, x: Float[Array, "n d"]
    ) -> tuple[Float[Array, "*scenarios n"], Float[Array, " n"]]:
        """Mean and standard deviation of the noise-free function."""
        whitened = self._whitened(x)
        variance = self.hyperparameters["variance"] + _OFFSET - jnp.sum(whitened**2, axis=1)
        return self.whitened_targets @ whitened.T, jnp.sqrt(jnp.maximum(variance, 1e-12))

    def believing(self, x: Float[Array, " d"]) -> "Posterior":
        """Adds an observation of the mean at `x`, by one more row of the factor."""
        seen, (whitened,) = self.observations, self._whitened(x[None])
        mean, (std,) = self.predict(x[None])
        place = seen.mask.sum()
        row = (-whitened @ self.inverse_factor).at[place].set(1.0)
        row /= jnp.sqrt(std**2 + self.hyperparameters["noise"] + _JITTER)
        grown = Observations(
            seen.inputs.at[place].set(x),
            seen.targets.at[..., place].set(mean[..., 0]),
            seen.mask.at[place].set(True),
        )
        factor = self.inverse_factor.at[place].set(row)
        return Posterior(self.hyperparameters, grown, factor, self.whitened_targets)

    def log_likelihood(self) -> Array:
        """Up to a constant."""
        fit = self.whitened_targets @ self.whitened_targets
        return jnp.log(jnp.diag(self.inverse_factor)).sum() - fit / 2

    def _whitened(self, x: Float[Array, "n d"]) -> Float[Array, "n capacity"]:
        seen = self.observations
        covariances = _kernel(self.hyperparameters, x, seen.inputs)[0] + _OFFSET
        return (covariances * seen.mask) @ self.inverse_factor.T


def condition(hyperparameters: Hyperparameters, observations: Observations) -> Posterior:
    x, mask = observations.inputs, observations.mask
    # The padding gets an identity block.
    diagonal = jnp.where(mask, hyperparameters["noise"] + _JITTER, 1.0)
    covariance = (_kernel(hyperparameters, x, x)[0] + _OFFSET) * jnp.outer(mask, mask)
    factor = jnp.linalg.cholesky(covariance + jnp.diag(diagonal), symmetrize_input=False)
    inverse = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
    return Posterior(
        hyperparameters, observations, inverse, (observations.targets * mask) @ inverse.T
    )


def scenarios(key: PRNGKeyArray, posterior: Posterior, count: int) -> Posterior:
    """Draws the noise-free function at the observations, and conditions on each draw."""
    fitted, seen = posterior.hyperparameters, posterior.observations
    left = jnp.minimum(fitted["noise"], _KEPT_NOISE)
    exact = condition(fitted | {"noise": left}, seen)
    normals = jax.random.normal(key, (2, (count + 1) // 2, len(seen.mask))) * seen.mask
    smooth, rough = jnp.hstack([normals, -normals])[:, :count]
    # Matheron's rule: correct a draw from the prior by the residuals that it would have left.
    prior = solve_triangular(exact.inverse_factor, smooth.T, lower=True).T
    noise, inverse = fitted["noise"] - left, posterior.inverse_factor
    errors = noise**0.5 * rough
    weights = (seen.targets - prior - errors) * seen.mask @ inverse.T @ inverse
    targets = (seen.targets - errors - noise * weights) * seen.mask
    return replace(
        exact,
        observations=replace(seen, targets=targets),
        whitened_targets=targets @ exact.inverse_factor.T,
    )


def likelihood_slopes(posterior: Posterior) -> tuple[Float[Array, " p"], Float[Array, "p p"]]:
    """The log likelihood's gradient, and its average information (Gilmour and others, 1995).

    Both are in the logarithms of the length scales, the noise and the variance, in that order. The
    information stands in for the negative Hessian, and costs little more than the gradient.
    """
    fitted, seen = posterior.hyperparameters, posterior.observations
    inverse, pairs = posterior.inverse_factor, jnp.outer(seen.mask, seen.mask)
    kernel, fall = (part * pairs for part in _kernel(fitted, seen.inputs, seen.inputs))
    x = seen.inputs / fitted["length_scales"]

    def changes(weights: Array) -> Float[Array, "capacity p"]:
        """Row sums of `weights` times the covariance's derivative in each parameter."""
        sums = (weights * fall) @ jnp.hstack([x**2, x, jnp.ones((len(x), 1))])
        squares, plain, total = jnp.split(sums, [x.shape[1], 2 * x.shape[1]], axis=1)
        noise = fitted["noise"] * jnp.diag(weights) * seen.mask
        return jnp.column_stack(
            [x**2 * total - 2 * x * plain + squares, noise, (weights * kernel).sum(1)]
        )

    alpha = posterior.whitened_targets @ inverse
    gradient = changes(jnp.outer(alpha, alpha) - inverse.T @ inverse).sum(0) / 2
    moved = inverse @ changes(jnp.broadcast_to(alpha, kernel.shape))
    return gradient, moved.T @ moved / 2


def _kernel(hyperparameters: Hyperparameters, a: Array, b: Array) -> tuple[Array, Array]:
    """Matérn 5/2, and how fast it falls with half the squared distance."""
    a, b = a / hyperparameters["length_scales"], b / hyperparameters["length_scales"]
    squared = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1) - 2 * a @ b.T
    r = jnp.sqrt(5 * jnp.maximum(squared, 1e-20))
    decay = hyperparameters["variance"] * jnp.exp(-r)
    return (1 + r + r**2 / 3) * decay, 5 / 3 * (1 + r) * decay
