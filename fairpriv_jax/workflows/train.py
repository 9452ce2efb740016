"""`train`: a model whose guarantee is true, and how it does on test rows."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

import pandas as pd

from fairpriv_jax import fairness
from fairpriv_jax.data import Table
from fairpriv_jax.data.builtin import ACROSS_ROWS
from fairpriv_jax.data.cells import find_column, spelled, split_names
from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import Source
from fairpriv_jax.errors import listed, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Model, Numeric
from fairpriv_jax.model.saved import MODEL
from fairpriv_jax.pipeline.budget import Budget, Stages
from fairpriv_jax.pipeline.facts import unnamed_negative
from fairpriv_jax.pipeline.learners.flax_network import Network
from fairpriv_jax.pipeline.learners.scorecard import Scorecard
from fairpriv_jax.pipeline.people import count_people
from fairpriv_jax.pipeline.release import Plan, Record, train_model
from fairpriv_jax.pipeline.rows import Undeclared
from fairpriv_jax.privacy import secret_key
from fairpriv_jax.progress import Display, no_display
from fairpriv_jax.report import Answers, Section, on_training
from fairpriv_jax.workflows.assessment import assess
from fairpriv_jax.workflows.options import LearningOptions, TrainOptions
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.run import Part, Run, start_run

_DIRECTIONS = {"up": 1, "down": -1}
_AFTER = {"thresholds": fairness.GroupThresholds, "reject-option": fairness.RejectOption}


@dataclass(frozen=True, repr=False)
class TrainedModel(Result):
    """What `train` returns. Only `model` is private.

    Attributes:
        model: The model to release.
        summary: Its ε, test figures and settings, as in `summary.json`.
        gaps: Each metric's gap on test rows, with its 95% interval.
        groups: Each group's rates on test rows, with their intervals, its AUC and its calibration.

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
        names = "delta", "metric", "max_gap", "cost_ratio", "accept_share", "group_blind", "seeded"
        given = {name: self.summary[name] for name in names if self.summary[name] is not None}
        return {"Training": self.summary["settings"] | given}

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
    ratio, share = options.cost_ratio, options.accept_share
    require(None in (ratio, share), "Give --cost-ratio or --accept-share, and not both.")
    require(
        ratio is None or (isinstance(ratio, Real) and 0.01 <= ratio <= 100),
        f"cost_ratio must be from 0.01 to 100, not {ratio!r}.",
    )
    require(
        share is None or (isinstance(share, Real) and 0 < share < 1),
        f"accept_share must be between 0 and 1, not {share!r}.",
    )
    limit = replace(
        budget.limit, cost_ratio=ratio and float(ratio), accept_share=share and float(share)
    )
    require(
        not limit.has_operating_point or options.after in (None, "thresholds"),
        "--cost-ratio and --accept-share need the default thresholds, or --group-blind.",
    )
    require(
        not options.monotone or options.model is None, "Only the scorecard can be made monotone."
    )
    plan = plan_with(options, budget, _stages(options, limit), options.settings())
    return replace(plan, monotone=_directions(options.monotone or {}))


def _directions(given: str | Mapping[str, str]) -> dict[str, int]:
    words = given.items() if isinstance(given, Mapping) else map(_split_last, split_names(given))
    directions: dict[str, int] = {}
    for name, word in words:
        sign = _DIRECTIONS.get(str(word).strip().lower(), 0)
        require(
            name and sign,
            f"--monotone takes entries such as income:up or debt:down, not {given!r}.",
        )
        require(directions.setdefault(name, sign) == sign, f"{name!r} cannot go both up and down.")
    return directions


def _split_last(entry: str) -> tuple[str, str]:
    name, _, word = entry.rpartition(":")
    return name.strip(), word


def _on_columns(directions: Mapping[str, int], table: Table) -> dict[str, int]:
    """Under the names that the model will have."""
    numeric = [c.name for c in table.layout.columns if isinstance(c, Numeric)]
    names = {find_column(table.frame, name).name: name for name in numeric} if directions else {}
    found = {find_column(table.frame, name).name: sign for name, sign in directions.items()}
    others = [name for name in found if name not in names]
    require(not others, f"--monotone needs numeric features, and not {listed(others)}.")
    return {names[name]: sign for name, sign in found.items()}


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
    plan = replace(plan, monotone=_on_columns(plan.monotone, table))
    columns = tuple(  # a direction also declares the column's kind
        Numeric(c.name) if c.name in plan.monotone and isinstance(c, Undeclared) else c
        for c in table.declared.columns
    )
    table = replace(table, declared=replace(table.declared, columns=columns))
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
    figures, gaps, groups = assess(model, record, run, plan.stages.limit)
    statement = model.statement
    summary = {
        "epsilon": statement.epsilon,
        "training_epsilon": statement.training_epsilon,
        "delta": statement.delta,
        **({} if statement.person is None else {"person": statement.person}),
        **figures,
        "monotone": {name: "up" if sign > 0 else "down" for name, sign in plan.monotone.items()},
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
