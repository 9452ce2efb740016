"""`search`: which mixes of privacy, fairness and accuracy can this data give?"""

from dataclasses import asdict, astuple, dataclass, replace
from typing import Any, Unpack

import jax
import numpy as np
import pandas as pd

from fairpriv_jax import fairness, pareto, pipeline
from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.data.files import to_csv
from fairpriv_jax.errors import require
from fairpriv_jax.pareto import Dimension
from fairpriv_jax.report import Figure, Section, figures
from fairpriv_jax.sweep import on_cpu, stack, sweep
from fairpriv_jax.workflows.release import make_recipe
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import Run, hold_out, majority_accuracy, start_run

TRIALS = 64
_MOST_TRIALS = 1024  # an exact GP's cost grows with the cube
_BATCH = 8
_REFERENCE_GAP = 0.1


@dataclass(frozen=True, repr=False)
class Front(Result):
    """`trials` has a row for each trial. `baseline` is the majority class's validation accuracy."""

    TITLE = "Search"
    FILES = ("trials.csv",)

    trials: pd.DataFrame
    baseline: float
    hypervolume: float
    budget: pipeline.Budget
    strategy: str

    def best(self, *, epsilon: float, max_gap: float) -> pd.Series | None:
        """The trial within the limits that is most accurate on the validation rows, if any."""
        trials = self.trials
        within = trials[(trials.epsilon <= epsilon) & (trials.gap <= max_gap)]
        within = within.sort_values(["accuracy", "on_front"])
        return within.iloc[-1] if len(within) else None

    def findings(self) -> list[str]:
        if self.trials.gap.isna().all():
            return ["There is no front, since the validation rows hold only one group."]
        count = f"Of {len(self.trials)} trials, {self.trials.on_front.sum()} are on the front."
        limits = f"ε ≤ {self.budget.epsilon:g} and a validation gap ≤ {self.budget.max_gap:g}"
        trial = self.best(epsilon=self.budget.epsilon, max_gap=self.budget.max_gap)
        lead = f"The most accurate with {limits} is"
        if trial is None:
            trial = self.trials.sort_values("gap").iloc[0]
            lead = f"None has {limits}. The nearest, at {trial.gap:.3f}, is"
        line = (
            f"{count} {lead} trial {trial.trial}: test accuracy {trial.test_accuracy:.1%}, "
            f"test gap {trial.test_gap:.3f}, ε {trial.epsilon:.3g}."
        )
        if trial.accuracy <= self.baseline:
            line += " It is no better than always predicting the majority class."
        return [line]

    def sections(self) -> list[Section]:
        notes = [
            f"Each trial ran the whole private pipeline at δ {self.budget.delta:g}, with "
            f"settings chosen by the {self.strategy} strategy. "
            "A trial is on the front when no other is as good in "
            "accuracy, gap and ε, and better in one. Validation rows decide that; test rows are "
            "only reported.",
            f"The front's hypervolume is {self.hypervolume:.5f}, from the majority class's "
            f"accuracy ({self.baseline:.1%}), gap {_reference_gap(self.budget.max_gap):g} "
            f"and ε {self.budget.epsilon:g}.",
            "A trial's ε is what that trial alone costs. It does not cover the validation figures, "
            "or choosing among trials.",
        ]
        plots = [
            Figure(
                figures.trade_offs(self.trials, self.baseline), "The front, seen from two sides."
            ),
            Figure(
                figures.front_cloud(self.trials), "Drag to turn. Point at a trial for its settings."
            ),
        ]
        front = self.trials[self.trials.on_front].sort_values("accuracy", ascending=False)
        shown = ["trial", "epsilon", "accuracy", "gap", "test_accuracy", "test_gap", "max_gap"]
        shown += ["batch_size", "steps", "learning_rate", "noise_multiplier"]
        return [
            Section("What can you have?", notes, plots, [("Trials on the front", front[shown])])
        ]

    def contents(self) -> dict[str, str]:
        return {self.FILES[0]: to_csv(self.trials)}


def search(
    data: Source,
    *,
    trials: int = TRIALS,
    strategy: pareto.Strategy = "ehvi",
    epsilon: float = 1.0,
    delta: float | None = None,
    max_gap: float = 0.05,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Front:
    """Maps the front of accuracy, gap and ε up to `epsilon`. The result is not private.

    `max_gap` is the limit for which the findings name the best trial.
    """
    run = start_run(load(data, **roles), epsilon, delta, max_gap, seed)
    return run_search(run, trials, strategy, stages)


def check_trials(trials: int) -> None:
    require(1 <= trials <= _MOST_TRIALS, f"trials must be from 1 to {_MOST_TRIALS}, not {trials}.")


def run_search(run: Run, trials: int, strategy: pareto.Strategy, stages: Stages) -> Front:
    table, test, budget = run.table, run.test, run.budget
    check_trials(trials)
    progress = stages("Searching")
    split_key, survey_key, search_key, trial_key = jax.random.split(run.keys.search, 4)
    rows, validation = hold_out(split_key, run.rows)
    # All trials share one survey and each is charged for it, which bounds their ε from below.
    cost = pipeline.survey_cost(
        table.layout.columns, epsilon=budget.epsilon / 2, delta=budget.delta, rows=len(rows)
    )
    columns = pipeline.survey(survey_key, table.layout.columns, rows.values, cost)
    training, *held_out = (pipeline.as_dataset(columns, part) for part in (rows, validation, test))
    structure = pipeline.Structure.of(replace(table.layout, columns=columns))
    counts = pipeline.count_places(columns, np.asarray(training.features))
    reference_gap = _reference_gap(budget.max_gap)
    domain = {
        "epsilon": Dimension(
            budget.epsilon / (3 if cost.bounds.steps + cost.categories.steps else 20),
            budget.epsilon,
            log=True,
        ),
        "batch_size": Dimension(max(len(rows) // 64, 1), len(rows) // 2, log=True, integer=True),
        "epochs": Dimension(3, 48, log=True),
        "pace": Dimension(0.1, 10, log=True),
        "max_grad_norm": Dimension(0.1, 1.0, log=True),
        "intervals": Dimension(2, 256, log=True, integer=True),
        "max_gap": Dimension(0.0, reference_gap),
    }
    records: list[dict[str, Any]] = []

    def train_batch(inputs: np.ndarray) -> np.ndarray:
        batch = [pipeline.Settings(*row[:-1]) for row in inputs]
        recipes = [make_recipe(fairness.Limit(gap)) for gap in inputs[:, -1]]
        planned = [
            pipeline.make_plan(
                s, r, survey=cost, delta=budget.delta, rows=len(rows), columns=len(columns)
            )
            for s, r in zip(batch, recipes, strict=True)
        ]
        batch_key, *keys = jax.random.split(
            jax.random.fold_in(trial_key, len(records)), 1 + len(batch)
        )
        plans = stack(
            [
                (plan, r, pipeline.planned_basis(k, columns, counts, s, plan, rows=len(rows)))
                for k, s, r, (plan, _) in zip(keys, batch, recipes, planned, strict=True)
            ]
        )
        scored, tested = sweep(
            pipeline.run_trial,
            batch_key,
            plans,
            structure,
            training,
            tuple(held_out),
            chunk_size=1 if on_cpu() else None,
        )
        for lane, (settings, (plan, epsilon)) in enumerate(zip(batch, planned, strict=True)):
            records.append(
                _record(len(records), settings, plan, epsilon, scored[lane], tested[lane])
                | {"max_gap": inputs[lane, -1]}
            )
        return _outcomes(pd.DataFrame(records[-len(batch) :]))

    # The guided search starts from what `train` would do under these limits and tighter ones.
    tighter = [
        replace(budget, epsilon=budget.epsilon * share, max_gap=budget.max_gap * gap_share)
        for share, gap_share in ((1, 1), (1 / 2, 1 / 2), (1 / 4, 1))
    ]
    guesses = [
        (*astuple(pipeline.default_settings(b.epsilon, rows=len(rows))), b.max_gap) for b in tighter
    ]
    baseline = majority_accuracy(rows, validation)
    reference = np.array([-baseline, reference_gap, budget.epsilon])
    found = pareto.minimize(
        search_key,
        train_batch,
        tuple(domain.values()),
        reference=reference,
        evaluations=trials,
        batch_size=_BATCH,
        strategy=strategy,
        known=_target_epsilon,
        guesses=guesses if strategy == "ehvi" else (),
        progress=progress,
    )
    frame = pd.DataFrame(records).astype({"batch_size": int})
    frame.insert(frame.columns.get_loc("test_accuracy"), "on_front", found.on_front)
    volume = pareto.hypervolume(found.outcomes, reference)
    return Front(table, frame, baseline, volume, budget, strategy)


def _record(
    trial: int,
    settings: pipeline.Settings,
    plan: pipeline.Plan,
    epsilon: float,
    validation: Any,
    test: Any,
) -> dict[str, Any]:
    chosen = asdict(settings)
    return {
        "trial": trial,
        "target_epsilon": chosen.pop("epsilon"),
        **chosen,
        "learning_rate": plan.learning_rate,
        "feature_noise_multiplier": plan.features.noise_multiplier,
        "limit_noise_multiplier": plan.limit.noise_multiplier,
        **asdict(plan.training),
        "epsilon": epsilon,
        "accuracy": float(fairness.accuracy(validation)),
        "gap": float(fairness.gap(validation)),
        "test_accuracy": float(fairness.accuracy(test)),
        "test_gap": float(fairness.gap(test)),
    }


def _outcomes(trials: pd.DataFrame) -> np.ndarray:
    return np.column_stack([-trials.accuracy, trials.gap, trials.epsilon])


def _target_epsilon(inputs: jax.Array) -> jax.Array:
    """Noise is calibrated to the first input, so ε needs no GP."""
    return inputs[:, :1]


def _reference_gap(max_gap: float) -> float:
    return min(max(_REFERENCE_GAP, 2 * max_gap), 1.0)
