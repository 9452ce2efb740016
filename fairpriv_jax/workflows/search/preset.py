"""The trials of the PFairDP paper's Section 6. Their ε covers DP-SGD and nothing else."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit
from jaxtyping import PRNGKeyArray

from fairpriv_jax import fairness, pareto, privacy
from fairpriv_jax.choices import Strategy
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.model.statement import Charge
from fairpriv_jax.pareto import Dimension
from fairpriv_jax.pipeline import pfairdp
from fairpriv_jax.workflows.assessment import decision_counts
from fairpriv_jax.workflows.search.domain import Domain, Range
from fairpriv_jax.workflows.search.experiment import Task, finished_trial, run_batch
from fairpriv_jax.workflows.search.journal import Trial, learning_of

_TRIALS = {"ehvi": 266, "grid": 256, "random": 300}
_INITIAL = 16
_GRID_LEVELS, _GRID_FIXED = 4, {"learning_rate": 0.01, "batch_size": 32}
_RATE_MEAN = 0.1  # of the exponential from which random learning rates are drawn
_FLOOR = 0.01  # keeps Table 8's transforms finite, and constant classifiers from ruling the GP

_TABLE_7: dict[str, Range] = {
    "repair_level": Dimension(0, 1),
    "noise_multiplier": Dimension(1, 5, log=True),
    "max_grad_norm": Dimension(0.1, 2, log=True),
    "epochs": Dimension(30, 128, log=True, integer=True),
    "learning_rate": Dimension(1e-3, 0.1, log=True),
    "batch_size": Dimension(16, 64, log=True, integer=True),
}
_ALLOWED = _TABLE_7 | {
    "noise_multiplier": Dimension(0.3, 1000, log=True),
    "max_grad_norm": Dimension(0.001, 100, log=True),
    "epochs": Dimension(1, 1000, log=True, integer=True),
    "learning_rate": Dimension(1e-6, 10, log=True),
    "batch_size": Dimension(1, 10**8, log=True, integer=True),
}

_SIGNS = np.array([-1.0, 1.0])


def _table_8(baseline: float) -> pareto.Warp:
    """For outcomes of (−accuracy, gap). A run that diverged counts as a constant classifier."""
    lowest = np.array([baseline, _FLOOR])
    return pareto.Warp(
        lambda outcomes: logit(jnp.clip(_SIGNS * outcomes, lowest, 1 - _FLOOR)),
        lambda logits: _SIGNS * jax.nn.sigmoid(logits),
    )


@dataclass(frozen=True)
class PaperTrials:
    task: Task
    domain: Domain
    parts: list[Dataset]  # training, validation and test rows
    batch_size: int = 4
    widest_batch: int = 512

    @classmethod
    def over(cls, task: Task, changes: Mapping[str, Any]) -> "PaperTrials":
        table, options = task.training.table, task.options
        require(
            table.declared.person is None and not any(learning_of(options).values()),
            "The paper's preset has its own network and optimiser, and its unit is a row.",
        )
        require(
            (table.rows.groups < len(table.layout.group_names)).all(),
            "The paper's repair needs a group in every row; fill or remove those without one.",
        )
        rows = [table.rows[part.rows] for part in (task.training, *task.held_out)]
        parts = pfairdp.min_max_scaled(table.layout, *rows)
        changes = {**changes, **options.settings()}
        return cls(task, Domain.of(_TABLE_7, _ALLOWED, changes), parts)

    def trial_count(self, strategy: Strategy, asked: int | None) -> int:
        count = _TRIALS[strategy] if asked is None else asked
        return min(count, len(self._grid())) if strategy == "grid" else count

    def options(
        self, generator: np.random.Generator, strategy: Strategy, trials: int
    ) -> pareto.MinimizeOptions:
        if strategy == "grid":
            return {"guesses": generator.permutation(self._grid())}
        draws = [self._drawn(generator) for _ in range(_INITIAL if strategy == "ehvi" else trials)]
        known = _RoughEpsilon(self.domain, self.task.people, self.task.delta)
        warp = _table_8(0.5 + abs(self.task.training.labels.mean() - 0.5))
        return {"guesses": draws, "initial": 0, "known": known, "warp": warp, "keep_luck": True}

    def run(self, keys: PRNGKeyArray, inputs: np.ndarray) -> list[Trial]:
        training, *held_out = self.parts
        groups, batch = (
            len(self.task.training.table.layout.group_names),
            [self.domain.settings(row) for row in inputs],
        )
        runs = [
            pfairdp.PaperSettings(
                pfairdp.paper_mechanism(
                    s["noise_multiplier"],
                    rows=len(training.labels),
                    batch_size=s["batch_size"],
                    epochs=s["epochs"],
                ),
                float(s["max_grad_norm"]),
                float(s["learning_rate"]),
            )
            for s in batch
        ]
        exact = fairness.Exact(training, groups)
        repairs = [fairness.PaperRepair(s["repair_level"]).fit(exact) for s in batch]
        network = pfairdp.PaperNetwork.suiting(training.features.shape[1])
        results = run_batch(
            pfairdp.run_paper_trial,
            list(keys),
            list(zip(repairs, runs, strict=True)),
            network,
            training,
            held_out,
            costs=[float(run.mechanism.steps) for run in runs],
            width=max(self.batch_size, len(inputs)),
        )
        trials = []
        for row, chosen, run, decided in zip(inputs, batch, runs, results, strict=True):
            counts = list(map(decision_counts, decided, self.task.held_out))
            charges = [Charge("Training", **vars(run.mechanism))]
            epsilon = privacy.account([run.mechanism], delta=self.task.delta)
            trials.append(finished_trial(self.task, row, chosen, charges, epsilon, counts))
        return trials

    def _grid(self) -> np.ndarray:
        axes = [
            [_GRID_FIXED[name]]
            if name in _GRID_FIXED and r == _TABLE_7[name]
            else np.linspace(r.low, r.high, _GRID_LEVELS)
            if isinstance(r, Dimension)
            else r
            for name, r in self.domain.varied.items()
        ]
        points = [
            dict(zip(self.domain.varied, point, strict=True)) for point in itertools.product(*axes)
        ]
        return np.array([self.domain.inputs(point) for point in points])

    def _drawn(self, generator: np.random.Generator) -> list[float]:
        inputs = []
        for name, dim in zip(self.domain.varied, self.domain.space, strict=True):
            if dim.integer:
                inputs.append(float(generator.integers(int(dim.low), int(dim.high) + 1)))
            elif name == "learning_rate":  # an exponential, cut off at the top of the range
                mass = -math.expm1((dim.low - dim.high) / _RATE_MEAN)
                inputs.append(dim.low - _RATE_MEAN * math.log1p(-mass * generator.random()))
            else:
                inputs.append(generator.uniform(dim.low, dim.high))
        return inputs


@dataclass(frozen=True)
class _RoughEpsilon:
    """A smooth stand-in for ε that only steers the search. Trials record the true value."""

    domain: Domain
    rows: int
    delta: float

    def __call__(self, inputs: jax.Array) -> jax.Array:
        names = "noise_multiplier", "batch_size", "epochs"
        noise, batch_size, epochs = (self.domain.column(name, inputs) for name in names)
        # The noise of the one Gaussian release that many sampled steps come to resemble.
        overall = (epochs * batch_size / self.rows * jnp.expm1(noise**-2)) ** -0.5
        epsilons = np.geomspace(1e-3, 100, 40)
        with jax.ensure_compile_time_eval():
            noises = jax.vmap(
                lambda e: privacy.gaussian_noise_multiplier(epsilon=e, delta=self.delta)
            )(epsilons)
        return jnp.exp(jnp.interp(-jnp.log(overall), -jnp.log(noises), np.log(epsilons)))[:, None]
