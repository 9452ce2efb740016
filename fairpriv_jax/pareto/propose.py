"""Ranks candidate inputs by their expected hypervolume improvement."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from fairpriv_jax.pareto.ehvi import Boxes, log_ehvi
from fairpriv_jax.pareto.front import improvement_boxes, is_non_dominated
from fairpriv_jax.pareto.space import from_unit, to_unit
from fairpriv_jax.pareto.surrogate import Surrogate

_CANDIDATES = 256  # drawn across the space, and as many again around the front
_CLIMBERS = 8
_CLIMB_STEPS = 30


def rank_candidates(
    generator: np.random.Generator, surrogate: Surrogate, reference: np.ndarray
) -> np.ndarray:
    """Inputs in their own units, the most promising first."""
    seen = jax.device_get(surrogate.posteriors.observations)
    believed = np.asarray(surrogate.believed_outcomes())[seen.mask[0]]
    lower, upper = improvement_boxes(believed, reference)
    slots = max(seen.mask.shape[1], 2 ** (len(lower) - 1).bit_length())
    index = np.arange(slots)
    boxes = Boxes(lower[index % len(lower)], upper[index % len(lower)], index < len(lower))  # type: ignore[arg-type]

    front = seen.inputs[0][seen.mask[0]][is_non_dominated(believed)]
    reach = generator.choice([0.03, 0.1, 0.3], (_CANDIDATES, 1))
    near = generator.normal(generator.choice(front, _CANDIDATES), reach).clip(0, 1)
    drawn = np.vstack([generator.random(near.shape), near])
    snapped = to_unit(surrogate.space, from_unit(surrogate.space, drawn))
    candidates, scores = jax.device_get(_score_and_climb(surrogate, boxes, snapped))
    return from_unit(surrogate.space, candidates[np.argsort(-scores)])


@jax.jit
def _score_and_climb(
    surrogate: Surrogate, boxes: Boxes, candidates: Float[Array, "n d"]
) -> tuple[Array, Array]:
    """Scores the candidates, and adds the best few after gradient ascent on their real inputs."""

    def score(units: Array) -> Array:
        mean, deviation = surrogate.predict(units)
        return jax.vmap(log_ehvi, (0, 0, None))(mean, deviation, boxes)

    movable = np.array([not dim.integer for dim in surrogate.space])
    optimizer = optax.adam(optax.cosine_decay_schedule(0.08, _CLIMB_STEPS), b1=0.6, b2=0.9)

    def climb(carry: tuple, _: None) -> tuple[tuple, tuple[Array, Array]]:
        units, state = carry
        scores, pull_back = jax.vjp(score, units)
        updates, state = optimizer.update(pull_back(-jnp.ones_like(scores))[0] * movable, state)
        return (jnp.clip(units + updates, 0, 1), state), (units, scores)

    scores = score(candidates)
    starts = candidates[jax.lax.top_k(scores, _CLIMBERS)[1]]
    _, (paths, heights) = jax.lax.scan(climb, (starts, optimizer.init(starts)), length=_CLIMB_STEPS)
    peaks = heights.argmax(0), jnp.arange(_CLIMBERS)
    return jnp.vstack([paths[peaks], candidates]), jnp.hstack([heights[peaks], scores])
