"""A GP's hyperparameters: their priors as a numpyro model, fitted by MAP or by NUTS."""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer.hmc import hmc
from numpyro.infer.util import potential_energy

from fairpriv_jax.pareto import gp

_MOST_STEPS = 24
_LONGEST_STEP = 2.0  # in any logarithm
_TOLERANCE = 0.05  # in log density
_WARM_UP, _DRAWS, _THINNING = 96, 8, 8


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

    def step(carry: tuple) -> tuple:
        best, move, lowest, reach, count, _ = carry
        logs = best + move * jnp.minimum(1, reach / (jnp.abs(move).max() + 1e-12))
        posterior = gp.condition(unravel(jnp.exp(logs)), observations)
        energy, slope = jax.value_and_grad(prior_energy)(logs)
        energy -= posterior.log_likelihood()
        gradient, information = gp.likelihood_slopes(posterior)
        # The information misses the curvature of a parameter that the targets barely fix.
        information += jnp.diag(jnp.minimum(jnp.abs(gradient), 10) / 2 + 0.3)
        onward = jnp.linalg.solve(information + jax.hessian(prior_energy)(logs), gradient - slope)
        taken = logs, onward, energy, jnp.minimum(1.5 * reach, _LONGEST_STEP)
        shortened = best, move, lowest, jnp.abs(logs - best).max() / 3
        promise = jnp.where(energy < lowest, onward @ (gradient - slope) / 2, 10 * reach)
        return *optax.tree.where(energy < lowest, taken, shortened), count + 1, promise

    logs, *_ = jax.lax.while_loop(
        lambda carry: (carry[4] < _MOST_STEPS) & (carry[5] > _TOLERANCE),
        step,
        (start, jnp.zeros_like(start), jnp.inf, _LONGEST_STEP, 0, jnp.inf),
    )
    return unravel(jnp.exp(logs))


def sample_nuts(key: PRNGKeyArray, observations: gp.Observations) -> gp.Hyperparameters:
    """Draws from the posterior, stacked. The chain starts at the mode."""
    begin, advance = hmc(lambda logs: potential_energy(model, (observations,), {}, logs))
    mode = jax.tree.map(jnp.log, fit_map(observations))
    state = begin(mode, num_warmup=_WARM_UP, step_size=0.3, max_tree_depth=5, rng_key=key)
    _, logs = jax.lax.scan(
        lambda s, _: (advance(s), s.z), state, length=_WARM_UP + _DRAWS * _THINNING
    )
    return jax.tree.map(lambda chain: jnp.exp(chain[_WARM_UP + _THINNING - 1 :: _THINNING]), logs)
