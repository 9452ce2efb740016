"""What the two kinds of trial share: the rows, the interface, and one way to train a batch."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cache
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from fairpriv_jax import fairness, pareto
from fairpriv_jax.choices import Metric, Strategy
from fairpriv_jax.model.statement import Charge
from fairpriv_jax.pipeline.budget import Budget
from fairpriv_jax.pipeline.ledger import mechanisms
from fairpriv_jax.sweeps import map_lanes, stack
from fairpriv_jax.workflows.options import SearchOptions
from fairpriv_jax.workflows.run import Part
from fairpriv_jax.workflows.search.domain import Domain
from fairpriv_jax.workflows.search.journal import FIGURES, Trial


@dataclass(frozen=True)
class Task:
    options: SearchOptions
    budget: Budget
    training: Part
    held_out: tuple[Part, Part]  # validation, then test
    people: int  # who train
    delta: float  # the budget's, which every trial shares


class Experiment(Protocol):
    @property
    def domain(self) -> Domain: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def widest_batch(self) -> int: ...

    def trial_count(self, strategy: Strategy, asked: int | None) -> int: ...

    def options(
        self, generator: np.random.Generator, strategy: Strategy, trials: int
    ) -> pareto.MinimizeOptions: ...

    def run(self, keys: PRNGKeyArray, inputs: np.ndarray) -> list[Trial]:
        """There is a key for each row of `inputs`."""


def run_batch(
    function: Callable[..., PyTree],
    keys: Sequence[PRNGKeyArray],
    runs: list[PyTree],
    *shared: PyTree,
    costs: list[float],
    width: int,
) -> list[PyTree]:
    """Each run's result. Any count of runs up to `width` shares one compilation."""
    keyed = stack([(jax.random.key_data(key), run) for key, run in zip(keys, runs, strict=True)])
    results = map_lanes(
        _with_own_key(function), keys[0], keyed, *shared, costs=costs, capacity=width
    )
    return [jax.tree.map(lambda leaf, i=i: leaf[i], results) for i in range(len(runs))]


@cache
def _with_own_key(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """So that a trial's draws do not depend on its place in a batch."""

    def run(key: PRNGKeyArray, keyed: tuple, *shared: PyTree) -> PyTree:
        own = jax.random.wrap_key_data(keyed[0], impl=jax.random.key_impl(key))
        return function(own, keyed[1], *shared)

    return run


def finished_trial(
    task: Task,
    inputs: np.ndarray,
    settings: dict[str, Any],
    charges: Sequence[Charge],
    epsilon: float,
    counts: Sequence[np.ndarray],
) -> Trial:
    """The last charge is DP-SGD's, and `counts` are `decision_counts` of the held-out rows."""
    figures = np.ravel(_figures(counts, task.budget.metric)).tolist()
    *others, training = mechanisms(charges)
    row = settings | asdict(training) | {"epsilon": epsilon}
    row |= {name: None if np.isnan(x) else x for name, x in zip(FIGURES, figures, strict=True)}
    return Trial(
        inputs.tolist(),
        row,
        [list(astuple(mechanism)) for mechanism in (training, *others)],
        sum(charge.delta for charge in charges),
        sum(charge.epsilon for charge in charges),
    )


@jax.jit(static_argnums=1)
def _figures(counts: Sequence[Array], metric: Metric) -> list[list[Array]]:
    return [[fairness.accuracy(part), fairness.gap(part[:-1], metric)] for part in counts]
