"""The default trials: `train`'s own pipeline, with every stage covered by the trial's ε."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax import fairness, pareto, pipeline
from fairpriv_jax.pareto import Dimension
from fairpriv_jax.pipeline import Categorical, Coded, Column, Numeric, Recipe, Settings
from fairpriv_jax.workflows.searching.domain import Domain, Range
from fairpriv_jax.workflows.searching.experiment import Task, finished_trial, run_lanes
from fairpriv_jax.workflows.searching.journal import Trial

TRIALS = 128
STAGES = "thresholds", "repair", "group-blind", "reject-option", "reweigh"

_ALLOWED: dict[str, Range] = {
    "target_epsilon": Dimension(0.01, 50, log=True),
    "max_gap": Dimension(0, 1),
    "batch_size": Dimension(1, 10**8, log=True, integer=True),
    "epochs": Dimension(0.1, 1000, log=True),
    "pace": Dimension(0.001, 1000, log=True),
    "max_grad_norm": Dimension(0.001, 100, log=True),
    "intervals": Dimension(2, 256, log=True, integer=True),
    "stage": STAGES,
    "level": Dimension(0, 1),
}


def pipeline_for(settings: Mapping[str, Any], metric: fairness.Metric) -> tuple[Settings, Recipe]:
    """What a trial's settings mean, both to the search and to `train`."""
    limit, stage, level = (
        fairness.Limit(float(settings["max_gap"]), metric),
        settings["stage"],
        float(settings["level"]),
    )
    before = {"repair": (fairness.Repair(level),), "reweigh": (fairness.Reweigh(level),)}.get(
        stage, ()
    )
    after = fairness.RejectOption if stage == "reject-option" else fairness.GroupThresholds
    recipe = Recipe(limit, before, None if stage == "group-blind" else after(limit))  # type: ignore[arg-type]
    numbers = [settings[field.name] for field in fields(Settings)[1:]]
    return Settings(settings["target_epsilon"], *numbers), recipe


@dataclass(frozen=True)
class CoveredTrials:
    task: Task
    domain: Domain
    batch_size: int = 8
    widest_batch: int = 32  # each trial holds its own encoding of the rows

    @classmethod
    def over(cls, task: Task, changes: Mapping[str, Any], reference_gap: float) -> "CoveredTrials":
        epsilon, rows = task.budget.epsilon, len(task.training)
        usual = pipeline.default_settings(epsilon, rows=rows)
        defaults = _ALLOWED | {
            "target_epsilon": Dimension(max(epsilon / 50, 0.01), epsilon, log=True)
            if epsilon > 0.01
            else (epsilon,),
            "max_gap": Dimension(0.0, reference_gap),
            "batch_size": Dimension(
                max(usual.batch_size // 2, 1), 8 * usual.batch_size, log=True, integer=True
            ),
            "epochs": Dimension(usual.epochs / 2, 1.5 * usual.epochs, log=True),
            "pace": Dimension(0.4, 2.5, log=True),
            "max_grad_norm": Dimension(0.15, 0.6, log=True),
            "intervals": Dimension(16, 256, log=True, integer=True),
            "stage": STAGES[:3],
        }
        return cls(task, Domain.of(defaults, _ALLOWED, changes))

    def trial_count(self, strategy: pareto.Strategy, asked: int | None) -> int:
        return TRIALS if asked is None else asked

    def options(
        self, generator: np.random.Generator, strategy: pareto.Strategy, trials: int
    ) -> pareto.Options:
        """The guided search opens with what `train` would do under the limits and tighter ones."""
        budget, guesses = self.task.budget, []
        for share, gap_share in (1, 1), (0.3, 0.2), (0.1, 0.6), (0.05, 0.2):
            usual = pipeline.default_settings(share * budget.epsilon, rows=len(self.task.training))
            own = {"target_epsilon": usual.epsilon, "max_gap": gap_share * budget.max_gap}
            guesses.append(
                self.domain.inputs(asdict(usual) | own | {"stage": STAGES[0], "level": 0.5})
            )
        return {
            "known": _TargetEpsilon(self.domain),
            "guesses": guesses if strategy == "ehvi" else (),
            "initial": 12,
        }

    def run(self, keys: PRNGKeyArray, inputs: np.ndarray) -> list[Trial]:
        """Trials with the same stages share a compiled program."""
        stages = np.array([self.domain.settings(row)["stage"] for row in inputs])
        groups = [np.flatnonzero(stages == stage) for stage in STAGES if stage in stages]
        # Hosts must exchange results in one order.
        with ThreadPoolExecutor(2 if jax.process_count() == 1 else 1) as pool:
            parts = pool.map(
                self._run_alike,
                [keys[g] for g in groups],
                [inputs[g] for g in groups],
                [max(self.batch_size, len(inputs))] * len(groups),
            )
            trials = [trial for part in parts for trial in part]
        return [trials[place] for place in np.argsort(np.concatenate(groups))]

    def _run_alike(self, keys: PRNGKeyArray, inputs: np.ndarray, width: int) -> list[Trial]:
        task = self.task
        preparing_keys, training_keys = zip(*map(jax.random.split, keys), strict=True)
        batch, lanes, costs = [self.domain.settings(row) for row in inputs], [], []
        largest = tuple(map(self._largest, task.layout.columns))
        structure = pipeline.Structure.of(replace(task.layout, columns=largest))
        for own_key, chosen in zip(preparing_keys, batch, strict=True):
            settings, recipe = pipeline_for(chosen, task.budget.metric)
            ready = pipeline.prepare(
                own_key,
                task.layout,
                task.training,
                settings,
                recipe,
                delta=task.budget.delta,
            )
            held_out = [pipeline.as_dataset(ready.layout.columns, part) for part in task.held_out]
            sizes = pipeline.Structure.of(ready.layout).sizes
            basis = pipeline.padded_basis(ready.basis, sizes, structure.sizes)
            lanes.append((ready.plan, recipe, basis, structure, ready.rows, held_out))
            costs.append(ready)
        results = run_lanes(
            pipeline.run_trial,
            training_keys,
            lanes,
            costs=[chosen["epochs"] for chosen in batch],
            width=width,
        )
        return [
            finished_trial(
                row,
                chosen,
                c.plan.mechanisms(c.survey),
                c.epsilon,
                counts,
                task.budget.metric,
                c.survey.delta,
            )
            for row, chosen, c, counts in zip(inputs, batch, costs, results, strict=True)
        ]

    def _largest(self, column: Column) -> Column:
        """A column with as many cells as any survey can give it."""
        values = self.task.training.values[column.name]
        if isinstance(column, Categorical) and isinstance(values, Coded):
            found = values.names[: pipeline.MOST_CATEGORIES]
            return replace(column, categories=column.categories or found)
        return Numeric(column.name, pipeline.knots_between(0, 1))


@dataclass(frozen=True)
class _TargetEpsilon:
    """Noise is calibrated to a setting, so ε needs no GP."""

    domain: Domain

    def __call__(self, inputs: jax.Array) -> jax.Array:
        return self.domain.column("target_epsilon", inputs)[:, None]
