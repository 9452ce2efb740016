"""Multi-objective search: ask and tell over an immutable state, and `minimize` on top."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypedDict, Unpack, get_args

import jax
import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike
from scipy.stats import qmc

from fairpriv_jax.choices import Strategy
from fairpriv_jax.core import host_generator
from fairpriv_jax.errors import require
from fairpriv_jax.pareto.front import is_non_dominated
from fairpriv_jax.pareto.propose import rank_candidates
from fairpriv_jax.pareto.space import Dimension, Space, from_unit, to_unit, unit_grid
from fairpriv_jax.pareto.surrogate import (
    Inference,
    Known,
    Modelling,
    Surrogate,
    Warp,
    fit_surrogate,
)
from fairpriv_jax.progress import Progress, silent

_LEAST_CAPACITY = 64
_RANDOM_CANDIDATES = 1024
_HUGE = 1e30  # a penalty this large is modelled as a failure
_SAME = 1e-6  # in the unit cube


class MinimizeOptions(TypedDict, total=False):
    strategy: Strategy
    known: Known | None
    warp: Warp | None
    inference: Inference
    keep_luck: bool
    guesses: ArrayLike
    initial: int | None


@dataclass(frozen=True)
class Search:
    """The immutable state of a search.

    Attributes:
        modelling: The space, and how the Gaussian processes model the objectives.
        reference: The hypervolume's reference point.
        strategy: "ehvi", "random" or "grid".
        design: Inputs fixed in advance, which are asked first.
        inputs: The finished trials' inputs, in order.
        outcomes: Their outcomes. `on_front` marks those that no other dominates.
        pending: Inputs that have been asked and not yet told.

    Example:
        >>> search = pareto.start(jax.random.key(0), [(0, 1)], reference=(3, 3), evaluations=8)
        >>> pareto.tell(search, [[0.1], [0.9]], [(1, 1), (2, 2)]).on_front
        array([ True, False])
    """

    modelling: Modelling
    reference: np.ndarray
    strategy: Strategy
    design: np.ndarray
    inputs: np.ndarray
    outcomes: np.ndarray
    pending: np.ndarray

    @property
    def on_front(self) -> np.ndarray:
        return is_non_dominated(self.outcomes)


def start(
    key: PRNGKeyArray,
    bounds: ArrayLike | Space,
    *,
    reference: ArrayLike,
    evaluations: int,
    strategy: Strategy = "ehvi",
    known: Known | None = None,
    warp: Warp | None = None,
    inference: Inference = "map",
    keep_luck: bool = False,
    guesses: ArrayLike = (),
    initial: int | None = None,
) -> Search:
    """Plans a search, for `ask` and `tell`. Every objective is minimised.

    Args:
        key: A JAX random key.
        bounds: A (low, high) pair or a `Dimension` for each input.
        reference: An upper limit for each of two to four objectives. Only outcomes below it add
            hypervolume.
        evaluations: The trials planned, which set the size of the first design.
        strategy: "ehvi" for expected hypervolume improvement, "random" or "grid".
        known: A JAX function from inputs (n, d) to the exact values of the last objectives (n, k).
        warp: The scale on which the Gaussian processes model the outcomes.
        inference: "map", or the slower "nuts", for their hyperparameters.
        keep_luck: Whether to improve the front of the noisy outcomes, not the noise-free one.
        guesses: Inputs to try before any other.
        initial: The number of Sobol points after those, before the Gaussian processes take over.

    Returns:
        A search with no trials.

    Example:
        >>> key = jax.random.key(0)
        >>> pareto.start(key, [(0, 1)], reference=(3, 3), evaluations=8).design.shape
        (4, 1)
    """
    space = tuple(b if isinstance(b, Dimension) else _dimension(b) for b in bounds)  # type: ignore[union-attr]
    limit = np.asarray(reference, np.float64)
    require(len(space) > 0, "bounds is empty; give a (low, high) pair for each input.")
    require(
        limit.ndim == 1 and 2 <= len(limit) <= 4 and np.isfinite(limit).all(),
        f"reference must hold two to four finite numbers, not {limit.tolist()}.",
    )
    require(evaluations >= 1, f"evaluations must be at least 1, not {evaluations}.")
    require(strategy in get_args(Strategy), f"strategy {strategy!r} is not ehvi, random or grid.")
    require(inference in get_args(Inference), f"inference {inference!r} is not map or nuts.")
    generator, d = host_generator(key), len(space)
    design = np.empty((0, d))
    if strategy == "grid":
        design = generator.permutation(unit_grid(space, evaluations))
    elif strategy == "random":  # drawn here, so that they do not depend on the batch size
        design = generator.random((evaluations, d))
    elif strategy == "ehvi":
        count = min(2 * (d + 1), max(evaluations // 2, 1)) if initial is None else initial
        design = qmc.Sobol(d, seed=generator).random_base2(int(count).bit_length())[:count]
    design = from_unit(space, np.vstack([to_unit(space, _checked(space, guesses)), design]))
    modelling = Modelling(space, known, warp, inference, keep_luck)
    no_inputs, no_outcomes = np.empty((0, d)), np.empty((0, len(limit)))
    return Search(modelling, limit, strategy, design, no_inputs, no_outcomes, no_inputs)


def ask(key: PRNGKeyArray, search: Search, count: int = 1) -> tuple[Search, np.ndarray]:
    """Proposes new and distinct inputs.

    Args:
        key: A JAX random key.
        search: The search so far.
        count: How many to propose. Fewer come once the space is used up.

    Returns:
        The search with those inputs pending, and the inputs as (count, d).

    Example:
        >>> key = jax.random.key(0)
        >>> search = pareto.start(key, [(0, 1)], reference=(3, 3), evaluations=8)
        >>> search, inputs = pareto.ask(key, search, count=2)
        >>> inputs.shape
        (2, 1)
    """
    generator, space = host_generator(key), search.modelling.space
    pending, surrogate = search.pending, None
    with jax.enable_x64():
        for _ in range(count):
            taken = to_unit(space, np.vstack([search.inputs, pending]))
            choice = _first_new(space, search.design, taken)
            if choice is None and search.strategy == "ehvi" and len(search.inputs) > 0:
                surrogate = surrogate or _fitted(key, search, pending, len(search.pending) + count)
                ranked = rank_candidates(generator, surrogate, search.reference)
                choice = _first_new(space, ranked, taken)
            if choice is None and search.strategy != "grid":
                drawn = generator.random((_RANDOM_CANDIDATES, len(space)))
                choice = _first_new(space, from_unit(space, drawn), taken)
            if choice is None:
                break
            pending = np.vstack([pending, choice])
            if surrogate is not None and len(pending) < len(search.pending) + count:
                surrogate = surrogate.believing(to_unit(space, pending)[-1])
    return replace(search, pending=pending), pending[len(search.pending) :].copy()


def tell(search: Search, inputs: ArrayLike, outcomes: ArrayLike) -> Search:
    """Records finished trials.

    Args:
        search: The search so far.
        inputs: The trials' inputs, as (n, d). They need not have been asked.
        outcomes: Their outcomes, as (n, objectives). NaN or infinity marks a failed trial.

    Returns:
        The search with those trials added, and no longer pending.

    Example:
        >>> search = pareto.start(jax.random.key(0), [(0, 1)], reference=(3, 3), evaluations=8)
        >>> pareto.tell(search, [[0.5]], [(1, 2)]).outcomes
        array([[1., 2.]])
    """
    inputs, outcomes = _checked(search.modelling.space, inputs), np.asarray(outcomes, np.float64)
    expected = (len(inputs), len(search.reference))
    require(
        outcomes.shape == expected, f"Expected outcomes of shape {expected}, not {outcomes.shape}."
    )
    finished = np.isclose(search.pending[:, None], inputs, rtol=1e-6, atol=0).all(2).any(1)
    return replace(
        search,
        inputs=np.vstack([search.inputs, inputs]),
        outcomes=np.vstack([search.outcomes, outcomes]),
        pending=search.pending[~finished],
    )


def minimize(
    key: PRNGKeyArray,
    objective: Callable[[np.ndarray], ArrayLike],
    bounds: ArrayLike | Space,
    *,
    reference: ArrayLike,
    evaluations: int,
    batch_size: int = 1,
    progress: Progress = silent,
    **options: Unpack[MinimizeOptions],
) -> Search:
    """Maps the Pareto front of a function, by multi-objective Bayesian optimisation.

    Args:
        key: A JAX random key.
        objective: Any Python function from inputs (n, d) to outcomes (n, objectives).
        bounds: A (low, high) pair or a `Dimension` for each input.
        reference: An upper limit for each objective, as for `start`.
        evaluations: The trials to run.
        batch_size: The inputs in each call of `objective`.
        progress: Called with the trials done and the trials in all.
        **options: The other keywords of `start`.

    Returns:
        The finished search.

    Example:
        >>> def objective(x):
        ...     return np.hstack([x**2, (x - 1) ** 2])
        >>> options = {"reference": (2, 2), "evaluations": 3, "strategy": "grid"}
        >>> found = pareto.minimize(jax.random.key(0), objective, [(-2, 4)], **options)
        >>> found.inputs[found.on_front]
        array([[1.]])
    """
    start_key, ask_key = jax.random.split(key)
    search = start(start_key, bounds, reference=reference, evaluations=evaluations, **options)
    return carry_on(
        ask_key,
        search,
        objective,
        evaluations=evaluations,
        batch_size=batch_size,
        progress=progress,
    )


def carry_on(
    key: PRNGKeyArray,
    search: Search,
    objective: Callable[[np.ndarray], ArrayLike],
    *,
    evaluations: int,
    batch_size: int = 1,
    progress: Progress = silent,
) -> Search:
    """Asks and tells until `evaluations` are finished. Stopping between batches changes nothing."""
    require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}.")
    progress(len(search.inputs), evaluations)
    while (done := len(search.inputs)) < evaluations:
        count = min(batch_size, evaluations - done)
        search, inputs = ask(jax.random.fold_in(key, done), search, count)
        if len(inputs) == 0:
            break
        search = tell(search, inputs, objective(inputs.copy()))
        progress(len(search.inputs), evaluations)
    return search


def _checked(space: Space, inputs: ArrayLike) -> np.ndarray:
    rows = np.asarray(inputs, np.float64)
    rows = rows if rows.size else np.empty((0, len(space)))
    require(rows.shape[1:] == (len(space),), f"Inputs must be (n, {len(space)}), not {rows.shape}.")
    with np.errstate(all="ignore"):
        usable = np.isfinite(to_unit(space, rows)).all()
    require(usable, "Inputs must be finite, and positive in a log dimension.")
    return rows


def _dimension(pair: object) -> Dimension:
    ends = np.asarray(pair, np.float64)
    require(ends.shape == (2,), f"Each row of bounds must be (low, high), not {ends.tolist()}.")
    return Dimension(*ends.tolist())


def _first_new(space: Space, candidates: np.ndarray, taken: np.ndarray) -> np.ndarray | None:
    for candidate, unit in zip(candidates, to_unit(space, candidates), strict=True):
        if (np.abs(taken - unit) > _SAME).any(1).all():
            return candidate
    return None


def _fitted(key: PRNGKeyArray, search: Search, pending: np.ndarray, room: int) -> Surrogate:
    # A failed trial counts as the worst seen, so that the search leaves its region.
    space, finite = search.modelling.space, np.abs(search.outcomes) < _HUGE
    worst = np.max(search.outcomes, 0, where=finite, initial=-np.inf)
    surrogate = fit_surrogate(
        key,
        search.modelling,
        to_unit(space, search.inputs),
        np.where(finite, search.outcomes, np.maximum(worst, search.reference)),
        capacity=max(_LEAST_CAPACITY, 2 ** (len(search.inputs) + room - 1).bit_length()),
    )
    for unit in to_unit(space, pending):
        surrogate = surrogate.believing(unit)
    return surrogate
