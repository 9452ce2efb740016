"""What the two kinds of trial share: the rows, the interface, and one way to train a batch."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cache
from typing import Any, Protocol

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from fairpriv_jax import fairness, pareto
from fairpriv_jax.pipeline import Budget, Layout, Rows
from fairpriv_jax.privacy import Mechanism
from fairpriv_jax.sweeps import map_lanes, stack
from fairpriv_jax.workflows.searching.domain import Domain
from fairpriv_jax.workflows.searching.journal import FIGURES, Trial


@dataclass(frozen=True)
class Task:
    layout: Layout
    training: Rows
    held_out: tuple[Rows, Rows]  # validation, then test
    budget: Budget


class Experiment(Protocol):
    @property
    def domain(self) -> Domain: ...

    @property
    def batch_size(self) -> int: ...

    @property
    def widest_batch(self) -> int: ...

    def trial_count(self, strategy: pareto.Strategy, asked: int | None) -> int: ...

    def options(
        self, generator: np.random.Generator, strategy: pareto.Strategy, trials: int
    ) -> pareto.Options: ...

    def run(self, keys: PRNGKeyArray, inputs: np.ndarray) -> list[Trial]:
        """There is a key for each row of `inputs`."""


def run_lanes(
    function: Callable[..., PyTree],
    keys: Sequence[PRNGKeyArray],
    lanes: list[PyTree],
    *shared: PyTree,
    costs: list[float],
    width: int,
) -> list[PyTree]:
    """Each lane's result. Any count of lanes up to `width` shares one compilation."""
    keyed = stack([(jax.random.key_data(key), lane) for key, lane in zip(keys, lanes, strict=True)])
    results = map_lanes(
        _with_own_key(function), keys[0], keyed, *shared, costs=costs, capacity=width
    )
    return [jax.tree.map(lambda leaf, i=i: leaf[i], results) for i in range(len(lanes))]


@cache
def _with_own_key(function: Callable[..., PyTree]) -> Callable[..., PyTree]:
    """So that a trial's draws do not depend on its place in a batch."""

    def lane(key: PRNGKeyArray, keyed: tuple, *shared: PyTree) -> PyTree:
        own = jax.random.wrap_key_data(keyed[0], impl=jax.random.key_impl(key))
        return function(own, keyed[1], *shared)

    return lane


def finished_trial(
    inputs: np.ndarray,
    settings: dict[str, Any],
    mechanisms: Sequence[Mechanism],
    epsilon: float,
    counts: Sequence[Array],
    metric: fairness.Metric,
    extra_delta: float = 0.0,
) -> Trial:
    """The first mechanism is DP-SGD's, and `counts` are of decisions on the held-out rows."""
    figures = [None if np.isnan(x) else x for x in np.ravel(_figures(counts, metric)).tolist()]
    row = (
        settings
        | asdict(mechanisms[0])
        | {"epsilon": epsilon}
        | dict(zip(FIGURES, figures, strict=True))
    )
    return Trial(inputs.tolist(), row, [list(astuple(m)) for m in mechanisms], extra_delta)


@jax.jit(static_argnums=1)
def _figures(counts: Sequence[Array], metric: fairness.Metric) -> list[list[Array]]:
    return [[fairness.accuracy(part), fairness.gap(part, metric)] for part in counts]
