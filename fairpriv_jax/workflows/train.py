"""`train`: a model whose guarantee is true, and how it does on test rows."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any

import pandas as pd

from fairpriv_jax import fairness
from fairpriv_jax.data.builtin import ACROSS_ROWS
from fairpriv_jax.data.cells import spelled
from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import Source
from fairpriv_jax.errors import listed, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Model
from fairpriv_jax.model.saved import MODEL
from fairpriv_jax.pipeline.budget import Budget, Stages
from fairpriv_jax.pipeline.facts import unnamed_negative
from fairpriv_jax.pipeline.learners.flax_network import Network
from fairpriv_jax.pipeline.learners.scorecard import Scorecard
from fairpriv_jax.pipeline.people import count_people
from fairpriv_jax.pipeline.release import Plan, Record, train_model
from fairpriv_jax.privacy import secret_key
from fairpriv_jax.progress import Display, no_display
from fairpriv_jax.report import Answers, Section, on_training
from fairpriv_jax.workflows.assessment import assess
from fairpriv_jax.workflows.options import LearningOptions, TrainOptions
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.run import Part, Run, start_run

_AFTER = {"thresholds": fairness.GroupThresholds, "reject-option": fairness.RejectOption}


@dataclass(frozen=True, repr=False)
class TrainedModel(Result):
    """What `train` returns. Only `model` is private.

    Attributes:
        model: The model to release.
        summary: Its ε, test figures and settings, as in `summary.json`.
        gaps: Each metric's gap on test rows, with its 95% interval.
        groups: Each group's rates on test rows, with their intervals.

    Example:
        >>> training = fairpriv_jax.train("adult")
        >>> training.groups.group.tolist()
        ['Female', 'Male']
    """

    TITLE = "Model"
    FILES = (MODEL, "summary.json")

    model: Model
    summary: dict[str, Any]
    gaps: pd.DataFrame
    groups: pd.DataFrame

    def answers(self) -> Answers:
        figures = self.summary, self.gaps, self.groups
        return on_training.answers(self.model, *figures, self.table.privileged)

    def settings(self) -> dict[str, dict[str, object]]:
        names = "delta", "metric", "max_gap", "group_blind", "seeded"
        return {"Training": self.summary["settings"] | {name: self.summary[name] for name in names}}

    def sections(self) -> list[Section]:
        return on_training.sections(self.model, self.summary, self.gaps, self.groups)

    def contents(self) -> dict[str, str]:
        summary = json.dumps(self.summary, indent=2, allow_nan=False) + "\n"
        return dict(zip(self.FILES, [self.model.to_json(), summary], strict=True))


@takes(TrainOptions)
def train(data: Source, options: TrainOptions) -> TrainedModel:
    """Trains one model whose (ε, δ) covers every stage, and tests it on held-out rows.

    Args:
        data: A table, as for `data.load`, or its result.

    Returns:
        The model and its test figures, with `findings()`, `plot()` and `save(folder)`.

    Example:
        >>> training = fairpriv_jax.train("adult", epsilon=1.0, max_gap=0.05)
        >>> training.summary["epsilon"] <= 1 and training.summary["test_accuracy"] > 0.84
        True
    """
    split_seed, voided = None, {}
    if options.from_search is None:
        require(options.trial is None, "--trial needs the search's folder in --from-search.")
        plan, table = make_plan(options), load_table(data, options)
    else:
        from fairpriv_jax.workflows.choose import chosen_trial  # it loads the optimiser

        table = load_table(data, options)
        plan, split_seed, voided["Choosing among runs"] = chosen_trial(table, options)
    run = start_run(
        table, options.seed, test=options.test, names=options.names, split_seed=split_seed
    )
    return run_training(run, plan, options.progress, voided)


def make_plan(options: TrainOptions) -> Plan:
    budget = Budget(options.epsilon, options.delta, options.max_gap, options.metric)
    return plan_with(options, budget, _stages(options, budget.limit), options.settings())


def plan_with(
    options: LearningOptions,
    budget: Budget,
    stages: Stages,
    settings: Mapping[str, Any],
) -> Plan:
    """The options give its learner and optimiser."""
    for name, value in {**options.settings(), "learning_rate": options.learning_rate}.items():
        is_positive = isinstance(value, Real) and 0 < float(value) < math.inf
        require(value is None or is_positive, f"{name} must be a positive number, not {value!r}.")
    require(
        options.optimizer is None or options.learning_rate is None,
        "An optimizer has its own learning rate; leave learning_rate out.",
    )
    require(
        options.optimizer is None or hasattr(options.optimizer, "update"),
        "optimizer must be an optax optimiser, such as optax.adam(0.01).",
    )
    learner = Scorecard() if options.model is None else Network(options.model)
    return Plan(budget, stages, learner, settings, options.optimizer, options.learning_rate)


def fit_model(
    part: Part,
    plan: Plan,
    seed: int | None,
    voided: Mapping[str, str],
    display: Display = no_display,
) -> tuple[Model, Record]:
    """The one way in which a model is made. Its key never leaves this process."""
    table = part.table
    table.require_protected()
    plan.budget.check_delta(count_people(table.rows.people, part.rows))
    if across_rows := table.frame.attrs.get(ACROSS_ROWS):
        voided = {**voided, "Preparing the table": across_rows}
    progress = display("Training the model")
    progress(0, 1)
    model, record = train_model(
        secret_key(seed), table, part.rows, plan, seeded=seed is not None, voided=voided
    )
    progress(1, 1)
    negative, positive = (spelled(value).casefold() for value in model.layout.label_values)
    actual = [spelled(value).casefold() for value in table.layout.label_values]
    require(
        positive == actual[1] and negative in (actual[0], unnamed_negative(positive)),
        f"The label's values {listed(table.layout.label_values)} are too rare to be named "
        "privately at this ε. Give them as --negative and --positive.",
    )
    return model, record


def run_training(run: Run, plan: Plan, display: Display, voided: Mapping[str, str]) -> TrainedModel:
    model, record = fit_model(run.training, plan, run.seed, voided, display)
    figures, gaps, groups = assess(model, record, run, plan.budget)
    statement = model.statement
    summary = {
        "epsilon": statement.epsilon,
        "training_epsilon": statement.training_epsilon,
        "delta": statement.delta,
        **({} if statement.person is None else {"person": statement.person}),
        **figures,
        "learner": plan.learner.description,
        "group_blind": model.group_blind,
        "training_rows": record.rows,
        "test_rows": len(run.test.rows),
        "seeded": run.seed is not None,
        "chosen_from": voided.get("Choosing among runs"),
        "settings": {"epsilon": plan.budget.epsilon, **asdict(record.settings)},
    }
    return TrainedModel(run.table, model, summary, gaps, groups)


def _stages(options: TrainOptions, limit: fairness.Limit) -> Stages:
    repair, after = options.repair, options.after
    require(0 <= repair <= 1, f"repair must be from 0 to 1, not {repair:g}.")
    require(
        not (options.group_blind and (repair or after)),
        "A group-blind model cannot have repair or a stage after training, which need the group.",
    )
    after = None if options.group_blind else after or "thresholds"
    if isinstance(after, str):
        require(
            after in _AFTER, f"after must be a stage or one of {listed(_AFTER)}, not {after!r}."
        )
        after = _AFTER[after](limit)
    for stage in filter(None, [*options.before, after]):
        require(
            hasattr(stage, "fit") and hasattr(stage, "reads_rows"),
            f"{type(stage).__name__} is no stage, as it lacks fit or reads_rows. Wrap an AIF360 "
            "algorithm in data.AIF360Preprocessor or data.AIF360Postprocessor.",
        )
    before: list[Any] = [fairness.Repair(float(repair))] if repair else []
    if options.reweigh:
        before.append(fairness.Reweigh())
    return Stages(limit, (*before, *options.before), after)
