"""Ranks candidate inputs by their expected hypervolume improvement."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from fairpriv_jax.pareto.ehvi import Boxes, log_ehvi, padded_boxes
from fairpriv_jax.pareto.front import is_non_dominated
from fairpriv_jax.pareto.space import from_unit, to_unit
from fairpriv_jax.pareto.surrogate import Surrogate

_CANDIDATES = 256  # drawn across the space, and as many again around the front
_SCREENING_SCENARIOS = 2
_CLIMBERS = 8
_CLIMB_STEPS = 30


def rank_candidates(
    generator: np.random.Generator, surrogate: Surrogate, reference: np.ndarray
) -> np.ndarray:
    """Inputs in their own units, the most promising first."""
    space, (units, believed) = surrogate.modelling.space, surrogate.believed()
    boxes = padded_boxes(believed, reference, capacity=len(surrogate.units) // 2)
    front = units[is_non_dominated(believed.mean(0))]
    reach = generator.choice([0.03, 0.1, 0.3], (_CANDIDATES, 1))
    near = generator.normal(generator.choice(front, _CANDIDATES), reach).clip(0, 1)
    drawn = np.vstack([generator.random(near.shape), near])
    snapped = to_unit(space, from_unit(space, drawn))
    return from_unit(space, np.asarray(_score_and_climb(surrogate, boxes, snapped)))


@jax.jit
def _score_and_climb(surrogate: Surrogate, boxes: Boxes, candidates: Float[Array, "n d"]) -> Array:
    """The best few candidates after gradient ascent on their real inputs, then all, each ranked."""

    def score(units: Array, scenarios: slice = slice(None)) -> Array:
        beliefs = jax.tree.map(lambda leaf: leaf[scenarios], (*surrogate.predict(units), boxes))
        return jax.nn.logsumexp(jax.vmap(log_ehvi)(*beliefs), axis=0)

    movable = np.array([not dim.integer for dim in surrogate.modelling.space])
    optimizer = optax.adam(optax.cosine_decay_schedule(0.08, _CLIMB_STEPS), b1=0.6, b2=0.9)

    def climb(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        units, state = carry
        scores, pull_back = jax.vjp(score, units)
        updates, state = optimizer.update(pull_back(-jnp.ones_like(scores))[0] * movable, state)
        return (jnp.clip(units + updates, 0, 1), state), (units, scores)

    scores = score(candidates, slice(_SCREENING_SCENARIOS))
    starts = candidates[jax.lax.top_k(scores, _CLIMBERS)[1]]
    _, (paths, heights) = jax.lax.scan(climb, (starts, optimizer.init(starts)), length=_CLIMB_STEPS)
    peaks = heights.argmax(0), jnp.arange(_CLIMBERS)
    order = jnp.argsort(-heights[peaks]), jnp.argsort(-scores)
    return jnp.vstack([paths[peaks][order[0]], candidates[order[1]]])
