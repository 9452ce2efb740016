"""The default trials: `train`'s own pipeline, with every stage covered by the trial's ε."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax import fairness, pareto
from fairpriv_jax.choices import Strategy
from fairpriv_jax.pareto import Dimension
from fairpriv_jax.pipeline.budget import Budget, Stages
from fairpriv_jax.pipeline.fit import run_trial
from fairpriv_jax.pipeline.learners.protocol import Settings
from fairpriv_jax.pipeline.release import Plan, Room, as_dataset, find_room, prepare
from fairpriv_jax.workflows.assessment import decision_counts
from fairpriv_jax.workflows.options import LearningOptions
from fairpriv_jax.workflows.search.domain import Domain, Range
from fairpriv_jax.workflows.search.experiment import Task, finished_trial, run_batch
from fairpriv_jax.workflows.search.journal import Trial
from fairpriv_jax.workflows.train import plan_with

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
# The guided search opens with what `train` would do at these shares of the two limits.
_OPENING = (1, 1), (0.3, 0.2), (0.1, 0.6), (0.05, 0.2)


def trial_plan(options: LearningOptions, budget: Budget, chosen: Mapping[str, Any]) -> Plan:
    """What a trial's settings mean, both to the search and to `train`."""
    limit = fairness.Limit(float(chosen["max_gap"]), budget.metric)
    stage, level = chosen["stage"], float(chosen["level"])
    before: dict[str, Any] = {
        "repair": (fairness.Repair(level),),
        "reweigh": (fairness.Reweigh(level),),
    }
    after = fairness.RejectOption if stage == "reject-option" else fairness.GroupThresholds
    stages = Stages(limit, before.get(stage, ()), None if stage == "group-blind" else after(limit))
    settings = {field.name: chosen[field.name] for field in fields(Settings)}
    return plan_with(options, replace(budget, epsilon=chosen["target_epsilon"]), stages, settings)


@dataclass(frozen=True)
class CoveredTrials:
    task: Task
    domain: Domain
    usual: Settings
    room: Room
    batch_size: int = 8
    widest_batch: int = 32  # each trial holds its own encoding of the rows

    @classmethod
    def over(
        cls, key: PRNGKeyArray, task: Task, changes: Mapping[str, Any], reference_gap: float
    ) -> "CoveredTrials":
        """`key` finds the labels, groups and kinds once for all trials, as `train` would."""
        budget, epsilon = task.budget, task.budget.epsilon
        plan = plan_with(task.options, budget, Stages(budget.limit, (), None), {})
        usual = plan.learner.settings(task.people)
        lowest = max(epsilon / 50, 0.01)
        defaults = _ALLOWED | {
            "target_epsilon": Dimension(lowest, epsilon, log=True)
            if epsilon > lowest
            else (epsilon,),
            "max_gap": Dimension(0.0, reference_gap),
            "batch_size": Dimension(
                max(usual.batch_size // 2, 1), 8 * usual.batch_size, log=True, integer=True
            ),
            "epochs": Dimension(usual.epochs / 2, 1.5 * usual.epochs, log=True),
            "pace": Dimension(0.4, 2.5, log=True),
            "max_grad_norm": Dimension(usual.max_grad_norm / 2, 2 * usual.max_grad_norm, log=True),
            "intervals": Dimension(16, 256, log=True, integer=True),
            "stage": STAGES[:3],
        }
        domain = Domain.of(defaults, _ALLOWED, {**changes, **task.options.settings()})
        widest = replace(budget, epsilon=max(epsilon, domain.ends("target_epsilon")[1]))
        room = find_room(key, *task.training, replace(plan, budget=widest))
        return cls(task, domain, usual, room)

    def trial_count(self, strategy: Strategy, asked: int | None) -> int:
        return TRIALS if asked is None else asked

    def options(
        self, generator: np.random.Generator, strategy: Strategy, trials: int
    ) -> pareto.MinimizeOptions:
        budget, usual = self.task.budget, asdict(self.usual) | {"stage": STAGES[0], "level": 0.5}
        guesses = [
            self.domain.inputs(
                usual | {"target_epsilon": share * budget.epsilon, "max_gap": gap * budget.max_gap}
            )
            for share, gap in _OPENING
        ]
        return {
            "known": _TargetEpsilon(self.domain),
            "guesses": guesses if strategy == "ehvi" else (),
            "initial": 12,
        }

    def run(self, keys: PRNGKeyArray, inputs: np.ndarray) -> list[Trial]:
        """Trials with the same stages share a compiled program."""
        stages = np.array([self.domain.settings(row)["stage"] for row in inputs])
        groups = [np.flatnonzero(stages == stage) for stage in STAGES if stage in stages]
        width = max(self.batch_size, len(inputs))
        # Hosts must exchange results in one order.
        with ThreadPoolExecutor(2 if jax.process_count() == 1 else 1) as pool:
            parts = pool.map(lambda own: self._run_alike(keys[own], inputs[own], width), groups)
            trials = [trial for part in parts for trial in part]
        return [trials[place] for place in np.argsort(np.concatenate(groups))]

    def _run_alike(self, keys: PRNGKeyArray, inputs: np.ndarray, width: int) -> list[Trial]:
        task, batch = self.task, [self.domain.settings(row) for row in inputs]
        prepared, runs = [], []
        for key, chosen in zip(keys, batch, strict=True):
            plan = trial_plan(task.options, task.budget, chosen)
            ready = prepare(key, *task.training, plan, self.room)
            held_out = [
                as_dataset(*part, ready.layout, self.room.columns) for part in task.held_out
            ]
            prepared.append(ready)
            runs.append((ready.job, held_out))
        costs = [chosen["epochs"] for chosen in batch]
        decisions = run_batch(run_trial, list(keys), runs, costs=costs, width=width)
        trials = []
        for row, chosen, ready, decided in zip(inputs, batch, prepared, decisions, strict=True):
            pairs = zip(decided, task.held_out, strict=True)
            counts = [decision_counts(own[: len(part.rows)], part) for own, part in pairs]
            ledger = ready.ledger
            trials.append(
                finished_trial(task, row, chosen, ledger.charges, ledger.epsilon(), counts)
            )
        return trials


@dataclass(frozen=True)
class _TargetEpsilon:
    """Noise is calibrated to a setting, so ε needs no GP."""

    domain: Domain

    def __call__(self, inputs: jax.Array) -> jax.Array:
        return self.domain.column("target_epsilon", inputs)[:, None]
