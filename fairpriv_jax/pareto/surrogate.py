"""What the search believes about the objectives: a GP for each one that is not known exactly.

Noisy outcomes do not say where the front is. So the surrogate holds several scenarios, each a draw
of the noise-free outcomes at the trials, and EHVI is averaged over them (Daulton and others, 2021).
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.pareto import gp, inference
from fairpriv_jax.pareto.space import Space, embed

Known = Callable[[Any], Any]
"""A JAX function from inputs (n, d), in their own units, to the last k objectives (n, k)."""

Inference = Literal["map", "nuts"]

_KNOWN_DEVIATION = 1e-3  # as a share of the objective's spread; rounds off EHVI's corners
_SCENARIOS = 8
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class Warp:
    """The scale on which GPs model the outcomes, and its inverse. Hypervolume keeps their own.

    Both are JAX functions on (..., m) that treat each objective alone. They skip known objectives.
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


@dataclass(frozen=True)
class Modelling:
    space: Space
    known: Known | None = None
    warp: Warp | None = None
    inference: Inference = "map"


@pytree
class Surrogate:
    posteriors: gp.Posterior  # stacked over the modelled objectives, then over hyperparameters
    units: Float[Array, "capacity d"]
    centre: Float[Array, " m"]
    scale: Float[Array, " m"]
    modelling: Modelling = field(metadata=STATIC)

    def predict(
        self, units: Float[Array, "n d"]
    ) -> tuple[Float[Array, "scenarios n m"], Float[Array, "scenarios n m"]]:
        """Means and deviations of all objectives, in their own units."""
        space, known, warp = self.modelling.space, self.modelling.known, self.modelling.warp
        each = jax.vmap(jax.vmap(lambda p: p.predict(embed(space, units))), out_axes=-1)
        means, deviations = each(self.posteriors)
        modelled = means.shape[-1]
        mean = self.centre[:modelled] + self.scale[:modelled] * jnp.vstack(means)
        deviation = self.scale[:modelled] * jnp.repeat(deviations, means.shape[1], axis=0)
        if warp is not None:  # EHVI's closed form needs a Gaussian, so match its moments
            values = warp.inverse(mean + deviation * _NODES[:, None, None, None])
            mean = jnp.average(values, axis=0, weights=_WEIGHTS)
            deviation = jnp.sqrt(
                jnp.average((values - mean) ** 2, axis=0, weights=_WEIGHTS) + 1e-18
            )
        if known is not None:
            exact = known(
                jnp.stack([dim.stretch(u) for dim, u in zip(space, units.T, strict=True)], 1)
            )
            exact = jnp.broadcast_to(exact, (len(mean), *exact.shape))
            blur = jnp.broadcast_to(_KNOWN_DEVIATION * self.scale[modelled:], exact.shape)
            mean, deviation = jnp.dstack([mean, exact]), jnp.dstack([deviation, blur])
        return mean, deviation

    @jax.jit
    def believing(self, unit: Float[Array, " d"]) -> "Surrogate":
        """Takes a pending trial to score its mean, which steers later proposals away from it."""
        (x,), place = (
            embed(self.modelling.space, unit[None]),
            self.posteriors.observations.mask[0, 0].sum(),
        )
        posteriors = jax.vmap(jax.vmap(lambda p: p.believing(x)))(self.posteriors)
        return replace(self, posteriors=posteriors, units=self.units.at[place].set(unit))

    def believed(self) -> tuple[np.ndarray, np.ndarray]:
        """The trials, and their noise-free outcomes in each scenario."""
        seen = np.asarray(self.posteriors.observations.mask)[0, 0]
        return np.asarray(self.units)[seen], np.asarray(_means(self))[:, seen]


def fit_surrogate(
    key: PRNGKeyArray,
    modelling: Modelling,
    units: np.ndarray,
    outcomes: np.ndarray,
    *,
    capacity: int,
) -> Surrogate:
    """Fits finite outcomes, leaving room for `capacity` trials, finished or pending."""
    known, warp = modelling.known, modelling.warp
    padding = ((0, capacity - len(units)), (0, 0))
    padded, mask = np.pad(units, padding), np.arange(capacity) < len(units)
    modelled = outcomes.shape[1] - (jax.eval_shape(known, padded).shape[1] if known else 0)
    if warp is not None:
        warped = jax.jit(warp.forward)(np.pad(outcomes[:, :modelled], padding, "edge"))
        outcomes = np.hstack([np.asarray(warped)[mask], outcomes[:, modelled:]])
    centre = outcomes.mean(0)
    scale = np.where(np.ptp(outcomes, axis=0) > 0, outcomes.std(0), 1.0)
    targets = np.pad((outcomes - centre) / scale, padding).T[:modelled]
    posteriors = _fit_each(key, modelling.space, modelling.inference, padded, targets, mask)
    return jax.device_put(Surrogate(posteriors, padded, centre, scale, modelling))  # type: ignore[arg-type]


@jax.jit
def _means(surrogate: Surrogate) -> Float[Array, "scenarios capacity m"]:
    return surrogate.predict(surrogate.units)[0]


@partial(jax.jit, static_argnums=(1, 2))
def _fit_each(
    key: PRNGKeyArray, space: Space, method: Inference, units: Array, targets: Array, mask: Array
) -> gp.Posterior:
    def fit_one(task: tuple[PRNGKeyArray, Array]) -> gp.Posterior:
        (chain_key, scenario_key), column = jax.random.split(task[0]), task[1]
        observations = gp.Observations(embed(space, units), column, mask)
        if method == "nuts":
            draws = inference.sample_nuts(chain_key, observations)
        else:
            draws = jax.tree.map(lambda leaf: leaf[None], inference.fit_map(observations))
        keys = jax.random.split(scenario_key, len(draws["noise"]))
        count = max(_SCENARIOS // len(keys), 1)
        return jax.lax.map(
            lambda own: gp.scenarios(own[0], gp.condition(own[1], observations), count),
            (keys, draws),
        )

    return jax.lax.map(fit_one, (jax.random.split(key, len(targets)), targets))
