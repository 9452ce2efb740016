"""An exact Gaussian process on the unit cube, for standardised targets.

Observations have a fixed capacity and a mask, so a growing history does not recompile. Call these
functions under `jax.enable_x64`.
"""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float
from numpyro.infer.util import potential_energy

from fairpriv_jax.core import pytree

Hyperparameters = dict[str, Array]

_JITTER = 1e-8
_MOST_ITERATIONS = 40
_TOLERANCE = 0.03


@pytree
class Observations:
    inputs: Float[Array, "capacity d"]
    targets: Float[Array, " capacity"]
    mask: Bool[Array, " capacity"]


@pytree
class Posterior:
    hyperparameters: Hyperparameters
    observations: Observations
    inverse_factor: Float[Array, "capacity capacity"]
    whitened_targets: Float[Array, " capacity"]

    def predict(self, x: Float[Array, "n d"]) -> tuple[Float[Array, " n"], Float[Array, " n"]]:
        """Mean and deviation of the noise-free function."""
        seen = self.observations
        whitened = (
            _kernel(self.hyperparameters, x, seen.inputs) * seen.mask
        ) @ self.inverse_factor.T
        variance = self.hyperparameters["variance"] - jnp.sum(whitened**2, axis=1)
        return whitened @ self.whitened_targets, jnp.sqrt(jnp.maximum(variance, 1e-12))


def model(observations: Observations) -> None:
    """The numpyro model: priors on the hyperparameters, and the marginal likelihood."""
    d = observations.inputs.shape[1]
    # Distances in the cube grow as √d, and so should the length scales.
    length_prior = dist.LogNormal(jnp.full(d, jnp.log(0.6 * d**0.5)), 1.0).to_event(1)
    hyperparameters = {
        "length_scales": numpyro.sample("length_scales", length_prior),
        "variance": numpyro.sample("variance", dist.LogNormal(0.0, 1.0)),
        "noise": numpyro.sample("noise", dist.LogNormal(-4.0, 3.0)),
    }
    factor = _covariance_factor(hyperparameters, observations)
    whitened = solve_triangular(factor, observations.targets * observations.mask, lower=True)
    numpyro.factor("likelihood", -0.5 * whitened @ whitened - jnp.log(jnp.diag(factor)).sum())


def fit(observations: Observations) -> Hyperparameters:
    """The mode of the posterior over the hyperparameters' logarithms, by L-BFGS."""

    def energy(logs: Hyperparameters) -> Array:
        return potential_energy(model, (observations,), {}, logs)

    solver = optax.lbfgs(
        linesearch=optax.scale_by_backtracking_linesearch(12, decrease_factor=0.4, store_grad=False)
    )

    def step(carry: tuple) -> tuple:
        logs, state, count, _ = carry
        value, gradient = jax.value_and_grad(energy)(logs)
        updates, state = solver.update(
            gradient, state, logs, value=value, grad=gradient, value_fn=energy
        )
        logs = jax.tree.map(lambda log, u: jnp.clip(log + jnp.nan_to_num(u), -16, 6), logs, updates)
        return logs, state, count + 1, optax.tree.norm(gradient)

    start = {
        "length_scales": jnp.full_like(observations.inputs[0], 0.0),
        "variance": jnp.zeros(()),
        "noise": jnp.zeros(()) - 2.0,
    }
    logs, *_ = jax.lax.while_loop(
        lambda carry: (carry[2] < _MOST_ITERATIONS) & (carry[3] > _TOLERANCE),
        step,
        (start, solver.init(start), 0, jnp.inf),
    )
    return jax.tree.map(jnp.exp, logs)


def condition(hyperparameters: Hyperparameters, observations: Observations) -> Posterior:
    factor = _covariance_factor(hyperparameters, observations)
    inverse = solve_triangular(factor, jnp.eye(len(factor)), lower=True)
    whitened = inverse @ (observations.targets * observations.mask)
    return Posterior(hyperparameters, observations, inverse, whitened)


def _covariance_factor(hyperparameters: Hyperparameters, observations: Observations) -> Array:
    """The Cholesky factor of the noisy covariance, with an identity block for the padding."""
    x, mask = observations.inputs, observations.mask
    diagonal = jnp.where(mask, hyperparameters["noise"] + _JITTER, 1.0)
    covariance = _kernel(hyperparameters, x, x) * jnp.outer(mask, mask) + jnp.diag(diagonal)
    return jnp.linalg.cholesky(covariance)


def _kernel(hyperparameters: Hyperparameters, a: Array, b: Array) -> Array:
    """Matérn 5/2, with a length scale for each input."""
    a, b = a / hyperparameters["length_scales"], b / hyperparameters["length_scales"]
    squared = jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1) - 2 * a @ b.T
    r = jnp.sqrt(5 * jnp.maximum(squared, 1e-20))
    return hyperparameters["variance"] * (1 + r + r**2 / 3) * jnp.exp(-r)
