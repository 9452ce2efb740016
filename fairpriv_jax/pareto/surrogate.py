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
from fairpriv_jax.errors import require
from fairpriv_jax.pareto import gp, inference
from fairpriv_jax.pareto.space import Space, embed

Known = Callable[[Any], Any]
"""A JAX function from inputs (n, d), in their own units, to the last k objectives (n, k)."""

Inference = Literal["map", "nuts"]

_KNOWN_STD = 1e-3  # as a share of the objective's spread; rounds off EHVI's corners
_SCENARIOS = 8
_SHARED_ERRORS = np.outer([0.9, 0.16, 0.49, 1.65], [1, -1]).ravel()  # a normal's eighths
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(7)


@dataclass(frozen=True)
class Warp:
    """The scale on which Gaussian processes model the outcomes. Hypervolume keeps their own scale.

    Attributes:
        forward: A JAX function on (..., objectives) that treats each objective alone. It is not
            given those that are `known`.
        inverse: Its inverse.

    Example:
        >>> warp = pareto.Warp(jnp.log, jnp.exp)
        >>> print(warp.inverse(warp.forward(1.0)))
        1.0
    """

    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]


@dataclass(frozen=True)
class Modelling:
    space: Space
    known: Known | None = None
    warp: Warp | None = None
    inference: Inference = "map"
    keep_luck: bool = False


@pytree
class Surrogate:
    posteriors: gp.Posterior  # stacked over the modelled objectives, then over hyperparameters
    units: Float[Array, "capacity d"]
    centre: Float[Array, " m"]
    scale: Float[Array, " m"]
    loadings: Float[Array, " modelled"]  # each objective's correlation with a shared error
    modelling: Modelling = field(metadata=STATIC)

    def predict(
        self, units: Float[Array, "n d"]
    ) -> tuple[Float[Array, "scenarios n m"], Float[Array, "scenarios n m"]]:
        """Means and standard deviations of all objectives, in their own units."""
        x = embed(self.modelling.space, units)
        means, stds = jax.vmap(jax.vmap(lambda p: p.predict(x)), out_axes=-1)(self.posteriors)
        if self.modelling.keep_luck:
            stds = jnp.sqrt(stds**2 + self.posteriors.hyperparameters["noise"].T[:, None])
            # What the objectives' errors share is spread over scenarios, leaving independent parts.
            means += (stds * self.loadings)[:, None] * _SHARED_ERRORS[:, None, None]
            stds *= jnp.sqrt(1 - self.loadings**2)
        return self._in_own_units(units, means, stds)

    def _in_own_units(self, units: Array, means: Array, stds: Array) -> tuple[Array, Array]:
        space, known, warp = self.modelling.space, self.modelling.known, self.modelling.warp
        modelled = means.shape[-1]
        mean = self.centre[:modelled] + self.scale[:modelled] * jnp.vstack(means)
        std = self.scale[:modelled] * jnp.repeat(stds, means.shape[1], axis=0)
        if warp is not None:  # EHVI's closed form needs a Gaussian, so match its moments
            values = warp.inverse(mean + std * _NODES[:, None, None, None])
            mean = jnp.average(values, axis=0, weights=_WEIGHTS)
            std = jnp.sqrt(jnp.average((values - mean) ** 2, axis=0, weights=_WEIGHTS) + 1e-18)
        if known is not None:
            exact = known(
                jnp.stack([dim.stretch(u) for dim, u in zip(space, units.T, strict=True)], 1)
            )
            exact = jnp.broadcast_to(exact, (len(mean), *exact.shape))
            blur = jnp.broadcast_to(_KNOWN_STD * self.scale[modelled:], exact.shape)
            mean, std = jnp.dstack([mean, exact]), jnp.dstack([std, blur])
        return mean, std

    @jax.jit
    def believing(self, unit: Float[Array, " d"]) -> "Surrogate":
        """Takes a pending trial to score its mean, which steers later proposals away from it."""
        (x,) = embed(self.modelling.space, unit[None])
        place = self.posteriors.observations.mask[0, 0].sum()
        posteriors = jax.vmap(jax.vmap(lambda p: p.believing(x)))(self.posteriors)
        return replace(self, posteriors=posteriors, units=self.units.at[place].set(unit))

    def believed(self) -> tuple[np.ndarray, np.ndarray]:
        """The trials, and their outcomes in each scenario."""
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
    exact = jax.eval_shape(known, padded).shape[1:] if known else (0,)
    require(
        len(exact) == 1 and exact[0] < outcomes.shape[1],
        "known must return an (n, k) array that leaves at least one objective to model.",
    )
    modelled = outcomes.shape[1] - exact[0]
    if warp is not None:
        warped = jax.jit(warp.forward)(np.pad(outcomes[:, :modelled], padding, "edge"))
        outcomes = np.hstack([np.asarray(warped)[mask], outcomes[:, modelled:]])
    centre = outcomes.mean(0)
    scale = np.where(np.ptp(outcomes, axis=0) > 0, outcomes.std(0), 1.0)
    targets = np.pad((outcomes - centre) / scale, padding).T[:modelled]
    posteriors = _fit_each(key, replace(modelling, known=None, warp=None), padded, targets, mask)
    loadings = _loadings(np.asarray(posteriors.whitened_targets)[:, 0, 0])
    return jax.device_put(Surrogate(posteriors, padded, centre, scale, loadings, modelling))  # type: ignore[arg-type]


def _loadings(residuals: Float[np.ndarray, "modelled capacity"]) -> np.ndarray:
    """One factor that explains the correlations between the objectives' residuals."""
    count = len(residuals)
    unit = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12)
    values, vectors = np.linalg.eigh(unit @ unit.T)
    strength = max(values[-1] - 1, 0) * count / max(count - 1, 1)
    return np.clip(vectors[:, -1] * strength**0.5, -0.98, 0.98)


@jax.jit
def _means(surrogate: Surrogate) -> Float[Array, "scenarios capacity m"]:
    if not surrogate.modelling.keep_luck:
        return surrogate.predict(surrogate.units)[0]
    observed = jnp.moveaxis(surrogate.posteriors.observations.targets, 0, -1)
    observed = observed.repeat(len(_SHARED_ERRORS), axis=1)
    return surrogate._in_own_units(surrogate.units, observed, 0 * observed[:, 0])[0]


@partial(jax.jit, static_argnums=1)
def _fit_each(
    key: PRNGKeyArray, modelling: Modelling, units: Array, targets: Array, mask: Array
) -> gp.Posterior:
    def fit_one(task: tuple[PRNGKeyArray, Array]) -> gp.Posterior:
        (chain_key, scenario_key), column = jax.random.split(task[0]), task[1]
        observations = gp.Observations(embed(modelling.space, units), column, mask)
        if modelling.inference == "nuts":
            draws = inference.sample_nuts(chain_key, observations)
        else:
            draws = jax.tree.map(lambda leaf: leaf[None], inference.fit_map(observations))
        if modelling.keep_luck:  # the one scenario is what was seen
            seen = replace(observations, targets=column[None])
            return jax.lax.map(lambda draw: gp.condition(draw, seen), draws)
        keys = jax.random.split(scenario_key, len(draws["noise"]))
        count = max(_SCENARIOS // len(keys), 1)
        return jax.lax.map(
            lambda own: gp.scenarios(own[0], gp.condition(own[1], observations), count),
            (keys, draws),
        )

    return jax.lax.map(fit_one, (jax.random.split(key, len(targets)), targets))
