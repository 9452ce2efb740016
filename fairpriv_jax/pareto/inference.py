"""A GP's hyperparameters: their priors as a numpyro model, fitted by MAP or by NUTS."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy

from fairpriv_jax.core import Scalar
from fairpriv_jax.pareto import gp

_MOST_STEPS = 24
_LONGEST_STEP = 2.0  # in any logarithm
_TOLERANCE = 0.05  # in log density
_WARM_UP, _DRAWS, _THINNING = 96, 8, 8


class _NewtonState(NamedTuple):
    logs: Array  # the best point so far
    direction: Array
    energy: Scalar = jnp.inf
    radius: Scalar = _LONGEST_STEP  # of the trust region
    expected_gain: Scalar = jnp.inf
    steps: int | Array = 0


def priors(d: int) -> gp.Hyperparameters:
    # Distances in the cube grow as √d, and so should the length scales.
    lengths = dist.LogNormal(jnp.full(d, jnp.log(0.6 * d**0.5)), 1.0).to_event(1)
    return {
        "length_scales": numpyro.sample("length_scales", lengths),
        "noise": numpyro.sample("noise", dist.LogNormal(-4.0, 3.0)),
        "variance": numpyro.sample("variance", dist.LogNormal(0.0, 1.0)),
    }


def model(observations: gp.Observations) -> None:
    posterior = gp.condition(priors(observations.inputs.shape[1]), observations)
    numpyro.factor("likelihood", posterior.log_likelihood())


def fit_map(observations: gp.Observations) -> gp.Hyperparameters:
    """The mode over the hyperparameters' logarithms, by damped Newton steps."""
    d = observations.inputs.shape[1]
    start, unravel = ravel_pytree(
        {"length_scales": jnp.zeros(d), "noise": jnp.zeros(()) - 4, "variance": jnp.zeros(())}
    )

    def prior_energy(logs: Array) -> Array:
        return potential_energy(priors, (d,), {}, unravel(logs))

    def step(state: _NewtonState) -> _NewtonState:
        share = jnp.minimum(1, state.radius / (jnp.abs(state.direction).max() + 1e-12))
        logs = state.logs + share * state.direction
        posterior = gp.condition(unravel(jnp.exp(logs)), observations)
        energy, slope = jax.value_and_grad(prior_energy)(logs)
        energy -= posterior.log_likelihood()
        gradient, information = gp.likelihood_slopes(posterior)
        # The information misses the curvature of a parameter that the targets barely fix.
        information += jnp.diag(jnp.minimum(jnp.abs(gradient), 10) / 2 + 0.3)
        onward = jnp.linalg.solve(information + jax.hessian(prior_energy)(logs), gradient - slope)
        wider = jnp.minimum(1.5 * state.radius, _LONGEST_STEP)
        taken = _NewtonState(logs, onward, energy, wider, onward @ (gradient - slope) / 2)
        refused = state._replace(
            radius=jnp.abs(logs - state.logs).max() / 3, expected_gain=10 * state.radius
        )
        chosen = optax.tree.where(energy < state.energy, taken, refused)
        return chosen._replace(steps=state.steps + 1)

    final = jax.lax.while_loop(
        lambda state: (state.steps < _MOST_STEPS) & (state.expected_gain > _TOLERANCE),
        step,
        _NewtonState(start, jnp.zeros_like(start)),
    )
    return unravel(jnp.exp(final.logs))


def sample_nuts(key: PRNGKeyArray, observations: gp.Observations) -> gp.Hyperparameters:
    """Draws from the posterior, stacked. The chain starts at the mode."""
    begin, advance = hmc(lambda logs: potential_energy(model, (observations,), {}, logs))
    mode = jax.tree.map(jnp.log, fit_map(observations))
    state = begin(mode, num_warmup=_WARM_UP, step_size=0.3, max_tree_depth=5, rng_key=key)
    _, logs = jax.lax.scan(
        lambda s, _: (advance(s), s.z), state, length=_WARM_UP + _DRAWS * _THINNING
    )
    return jax.tree.map(lambda chain: jnp.exp(chain[_WARM_UP + _THINNING - 1 :: _THINNING]), logs)
