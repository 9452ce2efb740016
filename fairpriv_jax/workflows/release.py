"""`train`: a model whose guarantee is true, and how it does on test rows."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from fairpriv_jax import fairness, pipeline
from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.data.cells import listed
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Metric, Rule, Stage, Transform
from fairpriv_jax.pipeline import Model
from fairpriv_jax.report import Answers, Listing, Plot, Section, plots
from fairpriv_jax.workflows.assessment import GAP_MEANINGS, assess
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import Run, start_run
from fairpriv_jax.workflows.scoring import MODEL

After = Literal["thresholds", "reject-option"]

_AFTER: dict[str, Callable[[fairness.Limit], Stage[Rule]]] = {
    "thresholds": fairness.GroupThresholds,
    "reject-option": fairness.RejectOption,
}


@dataclass(frozen=True, repr=False)
class Training(Result):
    """`model` is private. `summary`, `gaps` and `groups` hold its test figures, which are not."""

    TITLE = "Model"
    FILES = (MODEL, "summary.json")

    model: Model
    summary: dict[str, Any]
    gaps: pd.DataFrame
    groups: pd.DataFrame

    def answers(self) -> Answers:
        figures = self.summary
        lines = [
            f"The model {self._guarantee()}. "
            f"Its test accuracy is {figures['test_accuracy']:.1%}, against "
            f"{figures['majority_accuracy']:.1%} for always predicting the majority class.",
            self._gap_finding(),
            *self._privilege_finding(),
        ]
        if not figures["beats_majority"]:
            lines.append("It is NOT USEFUL: it does not clearly beat the majority class.")
        if not figures["limit_feasible"]:
            lines.append("Training found no way to meet the limit, and took the smallest gap.")
        if weak := figures["unsupported_groups"]:
            lines.append(
                f"There are too few rows in {listed(weak)} to hold that gap limit at this ε."
            )
        if unused := figures["unused_columns"]:
            lines.append(
                f"It ignores {listed(unused)}, whose values are too few or scattered to find "
                "privately. Give their bounds or categories in a schema."
            )
        if figures["chosen_from"]:
            lines.append(figures["chosen_from"])
        if figures["seeded"]:
            lines.append("Its noise came from a seed. Train without one before you release it.")
        return {"Can you have a private and fair model?": lines}

    def settings(self) -> dict[str, dict[str, object]]:
        names = "delta", "metric", "max_gap", "group_blind", "seeded"
        return {"Training": self.summary["settings"] | {name: self.summary[name] for name in names}}

    def sections(self) -> list[Section]:
        figures, statement = self.summary, self.model.statement
        comparison = pd.DataFrame(
            {
                "classifier": ["this model", "majority class"],
                "test_accuracy": [figures["test_accuracy"], figures["majority_accuracy"]],
                "test_gap": np.array([figures["test_gap"], 0.0], float),
            }
        )
        rule = "one threshold for everyone" if self.model.group_blind else "a rule for each group"
        passes = {name: "passes" if ok else "fails" for name, ok in figures["standards"].items()}
        notes = [
            f"An additive logistic model with {rule}, trained on {figures['training_rows']:,} rows "
            f"and tested on {figures['test_rows']:,} others. "
            f"The gap is {GAP_MEANINGS[figures['metric']]}.",
            f"On test rows it {passes['lenient']} the lenient standard (a parity gap of 0.1), "
            f"{passes['strict']} the strict one (0.05), and {passes['four_fifths']} the 80% rule.",
        ]
        guarantee = f"The file {MODEL} {self._guarantee()}. No other file has any guarantee."
        stages = pd.DataFrame(map(asdict, statement.stages))
        tables = [
            Listing("Beside the baseline", comparison),
            Listing("Gaps on test rows, with 95% intervals", self.gaps),
            Listing("Rates on test rows, with 95% intervals", self.groups),
        ]
        height, caption = 0.9 + 0.3 * len(self.groups), "Test rates by group, with 95% intervals."
        return [
            Section(
                "The model",
                notes,
                [Plot(plots.group_rates, (self.groups,), height, caption)],
                tables,
            ),
            Section(
                "Privacy statement",
                [guarantee, *statement.terms],
                tables=[Listing("Stages", stages)],
            ),
        ]

    def contents(self) -> dict[str, str]:
        summary = json.dumps(self.summary, indent=2, allow_nan=False) + "\n"
        return dict(zip(self.FILES, [self.model.to_json(), summary], strict=True))

    def _guarantee(self) -> str:
        statement = self.model.statement
        if statement.epsilon is None:
            return "is NOT PRIVATE, since one of its stages is not covered by ε"
        return f"has ε {math.ceil(statement.epsilon * 1000) / 1000:g} at δ {statement.delta:g}"

    def _privilege_finding(self) -> list[str]:
        if self.table.privileged is None:
            return []
        others = self.groups.drop(self.table.privileged).dropna(subset="ratio_to_privileged")
        if others.empty:
            return []
        worst = others.loc[others.ratio_to_privileged.idxmin()]
        return [
            f"On its {worst.rows:,} test rows, group {worst.group} gets positive decisions at "
            f"{worst.ratio_to_privileged:.0%} of the rate of the privileged group, "
            f"{self.groups.group[self.table.privileged]}."
        ]

    def _gap_finding(self) -> str:
        figures = self.summary
        gap, limit = figures["test_gap"], figures["max_gap"]
        name = "gap" if figures["metric"] == "parity" else f"{figures['metric']} gap"
        if gap is None:
            return f"Its {name} is unknown, since the test rows give no two rates to compare."
        lower, upper = figures["test_gap_interval"]
        outcome = f"{'meets' if figures['gap_limit_met'] else 'MISSES'} the limit of {limit:g}"
        if not figures["gap_limit_met"] and lower <= limit:
            outcome += ", though its interval reaches the limit"
        if figures["gap_limit_met"] and not figures["beats_majority"]:
            outcome += ", as a constant classifier also would"
        if unmeasured := figures["unmeasured_groups"]:
            outcome += f". That leaves out {listed(unmeasured)}, for want of test rows"
        return f"Its test {name}, {gap:.3f} ({lower:.3f} to {upper:.3f}), {outcome}."


def train(
    data: Source,
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    max_gap: float | None = None,
    metric: Metric | None = None,
    group_blind: bool = False,
    repair: float = 0.0,
    reweigh: bool = False,
    before: Sequence[Stage[Transform]] = (),
    after: After | Stage[Rule] | None = None,
    from_search: str | Path | None = None,
    trial: int | None = None,
    test: Source | None = None,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Training:
    """Trains one model whose (ε, δ) covers every stage, unless a stage of yours reads rows.

    `epsilon` defaults to 1, `max_gap` to 0.05 and `metric` to "parity".

    `repair`, `reweigh` and then the stages in `before` run before training. `after` defaults to
    "thresholds"; a `group_blind` model has no such stage. Without `test` rows, about a fifth of the
    table is held out. Without a `seed`, the noise is secret.

    With the folder of a search in `from_search`, it takes the settings of its `trial`, or else of
    its best trial within `epsilon` and `max_gap`, and trains them anew with fresh noise.
    """
    if from_search is None:
        require(trial is None, "--trial needs the search's folder in --from-search.")
        epsilon, max_gap = 1.0 if epsilon is None else epsilon, 0.05 if max_gap is None else max_gap
        metric = metric or "parity"
        recipe = make_recipe(
            fairness.Limit(max_gap, metric), group_blind, repair, reweigh, before, after
        )
        run = start_run(load(data, **roles), epsilon, delta, max_gap, seed, test, metric)
        return run_training(run, stages, recipe)

    from fairpriv_jax.workflows.searching.chosen import chosen_trial  # loads the optimiser

    require(
        not (group_blind or repair or reweigh or before or after or delta or metric),
        "A trial brings its own δ, metric and stages; leave those options out.",
    )
    table, limits = load(data, **roles), {"epsilon": epsilon, "max_gap": max_gap}
    chosen = chosen_trial(
        from_search, table, trial, {k: v for k, v in limits.items() if v is not None}
    )
    run = start_run(
        table, **asdict(chosen.budget), seed=seed, test=test, split_seed=chosen.split_seed
    )
    return run_training(run, stages, chosen.recipe, chosen.settings, chosen.caveat)


def make_recipe(
    limit: fairness.Limit,
    group_blind: bool = False,
    repair: float = 0.0,
    reweigh: bool = False,
    before: Sequence[Stage[Transform]] = (),
    after: After | Stage[Rule] | None = None,
) -> pipeline.Recipe:
    require(0 <= repair <= 1, f"repair must be from 0 to 1, not {repair:g}.")
    require(
        not (group_blind and (repair or after)),
        "A group-blind model cannot have repair or a stage after training, which need the group.",
    )
    after = None if group_blind else after or "thresholds"
    if isinstance(after, str):
        require(
            after in _AFTER, f"after must be a stage or one of {listed(_AFTER)}, not {after!r}."
        )
        after = _AFTER[after](limit)
    for stage in [*before, *([after] if after else [])]:
        require(
            hasattr(stage, "fit") and hasattr(stage, "reads_rows"),
            f"{type(stage).__name__} is no stage, as it lacks fit or reads_rows. Wrap an AIF360 "
            "algorithm in data.AIF360Preprocessor or data.AIF360Postprocessor.",
        )
    built_in: list[Stage[Transform]] = [fairness.Repair(repair)] if repair else []
    return pipeline.Recipe(limit, (*built_in, *[fairness.Reweigh()] * reweigh, *before), after)


def run_training(
    run: Run,
    stages: Stages,
    recipe: pipeline.Recipe,
    settings: pipeline.Settings | None = None,
    caveat: str | None = None,
) -> Training:
    rows, budget = run.rows, run.budget
    progress = stages("Training the model")
    progress(0, 1)
    settings = settings or pipeline.default_settings(budget.epsilon, rows=len(rows))
    model = pipeline.train_model(
        run.keys.train,
        run.table.layout,
        rows,
        settings,
        recipe,
        delta=budget.delta,
        seeded=run.seeded,
        caveat=caveat,
    )
    figures, gaps, groups = assess(model, run)
    progress(1, 1)
    summary = {
        "epsilon": model.statement.epsilon,
        "delta": budget.delta,
        **figures,
        "group_blind": model.group_blind,
        "training_rows": len(rows),
        "test_rows": len(run.test),
        "seeded": run.seeded,
        "chosen_from": caveat,
        "settings": asdict(settings),
    }
    return Training(run.table, model, summary, gaps, groups)
