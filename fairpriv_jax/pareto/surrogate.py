"""What the search believes about the objectives: a GP for each one that is not known exactly."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.pareto import gp
from fairpriv_jax.pareto.space import Space

Known = Callable[[Any], Any]
"""A JAX function from inputs (n, d), in their own units, to the last k objectives (n, k)."""

_KNOWN_DEVIATION = 1e-3  # as a share of the objective's spread; rounds off EHVI's corners


@pytree
class Surrogate:
    posteriors: gp.Posterior  # stacked over the modelled objectives
    centre: Float[Array, " m"]
    scale: Float[Array, " m"]
    space: Space = field(metadata=STATIC)
    known: Known | None = field(metadata=STATIC)

    @jax.jit
    def predict(
        self, units: Float[Array, "n d"]
    ) -> tuple[Float[Array, "n m"], Float[Array, "n m"]]:
        """Means and deviations of all objectives, in their own units."""
        mean, deviation = jax.vmap(lambda p: p.predict(units), out_axes=1)(self.posteriors)
        modelled = mean.shape[1]
        mean = self.centre[:modelled] + self.scale[:modelled] * mean
        if self.known is not None:
            inputs = jnp.stack([dim.stretch(u) for dim, u in zip(self.space, units.T, strict=True)])
            exact = self.known(inputs.T)
            mean = jnp.hstack([mean, exact])
            deviation = jnp.hstack([deviation, jnp.full_like(exact, _KNOWN_DEVIATION)])
        return mean, self.scale * deviation

    @jax.jit
    def believing(self, unit: Float[Array, " d"]) -> "Surrogate":
        """Takes a pending trial to score its mean, which steers later proposals away from it."""

        def extend(posterior: gp.Posterior) -> gp.Posterior:
            seen = posterior.observations
            entry = gp.Observations(unit, posterior.predict(unit[None])[0][0], jnp.array(True))
            grown = jax.tree.map(lambda a, b: a.at[seen.mask.sum()].set(b), seen, entry)
            return gp.condition(posterior.hyperparameters, grown)

        return replace(self, posteriors=jax.lax.map(extend, self.posteriors))

    @jax.jit
    def believed_outcomes(self) -> Float[Array, "capacity m"]:
        """Means at the trials. They stand in for noisy outcomes, so luck holds no front."""
        return self.predict(self.posteriors.observations.inputs[0])[0]


def fit_surrogate(
    space: Space, units: np.ndarray, outcomes: np.ndarray, *, known: Known | None, capacity: int
) -> Surrogate:
    """Fits finite outcomes, leaving room for `capacity` trials, finished or pending."""
    centre = outcomes.mean(0)
    scale = np.where(np.ptp(outcomes, axis=0) > 0, outcomes.std(0), 1.0)
    modelled = outcomes.shape[1] - (jax.eval_shape(known, units).shape[1] if known else 0)
    padding = ((0, capacity - len(units)), (0, 0))
    targets = np.pad((outcomes - centre) / scale, padding).T[:modelled]
    posteriors = _fit_each(np.pad(units, padding), targets, np.arange(capacity) < len(units))
    return Surrogate(posteriors, jnp.asarray(centre), jnp.asarray(scale), space, known)


@jax.jit
def _fit_each(units: Array, targets: Array, mask: Array) -> gp.Posterior:
    def fit_one(column: Array) -> gp.Posterior:
        observations = gp.Observations(units, column, mask)
        return gp.condition(gp.fit(observations), observations)

    return jax.lax.map(fit_one, targets)
