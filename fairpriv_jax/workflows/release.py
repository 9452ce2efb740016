"""`train` and `predict`: a model whose guarantee is true, and its use on raw rows."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from fairpriv_jax import fairness, pipeline
from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.data.cells import listed
from fairpriv_jax.data.table import (
    as_frame,
    filled_rows,
    read_groups,
    read_values,
)
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline import Model
from fairpriv_jax.report import Section
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import Run, majority_accuracy, majority_label, start_run

MODEL = "release/model.json"


@dataclass(frozen=True, repr=False)
class Training(Result):
    """`model` is private. `summary` and `groups` hold its test figures, which are not."""

    TITLE = "Model"
    FILES = (MODEL, "summary.json")

    model: Model
    summary: dict[str, Any]
    groups: pd.DataFrame

    def findings(self) -> list[str]:
        figures = self.summary
        gap, limit = figures["test_gap"], figures["max_gap"]
        lines = [
            f"The model has ε {_rounded_up(figures['epsilon'])} at δ {figures['delta']:g}. "
            f"Its test accuracy is {figures['test_accuracy']:.1%}, against "
            f"{figures['majority_accuracy']:.1%} for always predicting the majority class."
        ]
        if gap is None:
            lines.append("Its gap is unknown, since the test rows hold only one group.")
        else:
            lower, upper = figures["test_gap_interval"]
            if figures["gap_limit_met"]:
                outcome = f"meets the limit of {limit:g}"
            elif lower <= limit:
                outcome = f"MISSES the limit of {limit:g}, though by no more than sampling error"
            else:
                outcome = f"MISSES the limit of {limit:g}"
            lines.append(f"Its test gap, {gap:.3f} ({lower:.3f} to {upper:.3f}), {outcome}.")
        if not figures["beats_majority"]:
            lines.append("It is NOT USEFUL: it does not clearly beat the majority class.")
        if weak := figures["unsupported_groups"]:
            lines.append(
                f"There are too few rows in {', '.join(weak)} to hold that gap limit at this ε."
            )
        if unused := figures["unused_columns"]:
            lines.append(
                f"It ignores {listed(unused)}, whose values are too scattered to find privately. "
                "Give their bounds or categories in a schema."
            )
        if figures["seeded"]:
            lines.append("Its noise came from a seed. Train without one before you release it.")
        return lines

    def sections(self) -> list[Section]:
        figures, statement = self.summary, self.model.statement
        comparison = pd.DataFrame(
            {
                "classifier": ["this model", "majority class"],
                "test_accuracy": [figures["test_accuracy"], figures["majority_accuracy"]],
                "test_gap": np.array([figures["test_gap"], 0.0], float),
            }
        )
        note = (
            f"A logistic regression with a threshold for each group, trained on "
            f"{figures['training_rows']:,} rows and tested on {figures['test_rows']:,} others. Its "
            "settings follow from the budget and the row count, so no search has a part in it. "
            "The gap is the highest group's positive rate minus the lowest's."
        )
        guarantee = (
            f"The file {MODEL}, and nothing else, is differentially private with "
            f"ε {_rounded_up(statement.epsilon)} and δ {statement.delta:g}."
        )
        stages = pd.DataFrame(map(asdict, statement.stages))
        tables = [("Beside the baseline", comparison), ("By group, on test rows", self.groups)]
        return [
            Section("The model", [note], tables=tables),
            Section(
                "Privacy statement", [guarantee, *statement.terms], tables=[("Stages", stages)]
            ),
        ]

    def contents(self) -> dict[str, str]:
        summary = json.dumps(self.summary, indent=2, allow_nan=False) + "\n"
        return dict(zip(self.FILES, [self.model.to_json(), summary], strict=True))


def train(
    data: Source,
    *,
    epsilon: float = 1.0,
    delta: float | None = None,
    max_gap: float = 0.05,
    test: Source | None = None,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Training:
    """Trains one model whose (ε, δ) covers every stage.

    Without `test` rows, about a fifth of the table is held out. Without a `seed`, the noise is
    secret.
    """
    run = start_run(load(data, **roles), epsilon, delta, max_gap, seed, test)
    return run_training(run, stages)


def run_training(run: Run, stages: Stages) -> Training:
    table, rows, test, budget = run.table, run.rows, run.test, run.budget
    progress = stages("Training the model")
    progress(0, 1)
    settings = pipeline.default_settings(budget, rows=len(rows))
    model = pipeline.train_model(
        run.keys.train, table.layout, rows, settings, delta=budget.delta, seeded=run.seeded
    )
    names = table.layout.group_names
    decisions = model.decide(test.values, test.groups)
    counts = fairness.confusion(decisions, test.labels, test.groups, group_count=len(names))  # type: ignore[arg-type]
    progress(1, 1)

    accuracy, gap = float(fairness.accuracy(counts)), float(fairness.parity_gap(counts))
    baseline = majority_accuracy(rows, test)
    # McNemar's test: only rows on which the two classifiers disagree tell them apart.
    disagreements = (decisions != majority_label(rows)).sum()
    supported = model.classifier.thresholds.supported
    summary = {
        "epsilon": model.statement.epsilon,
        "delta": budget.delta,
        "test_accuracy": accuracy,
        "test_gap": None if math.isnan(gap) else gap,
        "test_gap_interval": None
        if math.isnan(gap)
        else list(map(float, fairness.parity_gap_interval(counts))),
        "max_gap": budget.max_gap,
        "gap_limit_met": gap <= budget.max_gap,
        "unsupported_groups": [name for name, ok in zip(names, supported, strict=True) if not ok],
        "unused_columns": [c.name for c in model.layout.columns if pipeline.is_blind(c)],
        "majority_accuracy": baseline,
        "beats_majority": bool(
            round((accuracy - baseline) * len(test)) > 1.96 * math.sqrt(disagreements)
        ),
        "training_rows": len(rows),
        "test_rows": len(test),
        "seeded": run.seeded,
        "settings": asdict(settings),
    }
    groups = pd.DataFrame(
        {
            "group": names,
            "rows": np.asarray(counts.sum((1, 2)), int),
            "positive_rate": np.asarray(fairness.positive_rates(counts)),
            "accuracy": np.asarray(fairness.accuracy(counts[:, None])),
        }
    )
    return Training(table, model, summary, groups)


def _model_path(path: str | Path) -> Path:
    """The model file, given itself, its folder, or the folder of the whole run."""
    places = [Path(path), Path(path, MODEL), Path(path, Path(MODEL).name)]
    found = [place for place in places if place.is_file()]
    require(found, f"There is no model at {path}; give the folder that train or study wrote.")
    return found[0]


def predict(model: Model | str | Path, rows: Source) -> pd.DataFrame:
    """A `prediction` for each raw row, in the label's own values. An empty row gets none."""
    if not isinstance(model, Model):
        model = Model.from_json(_model_path(model).read_bytes())
    frame, layout = as_frame(rows), model.layout
    filled = filled_rows(frame)
    decisions = np.full(len(frame), -1)
    decisions[filled] = model.decide(
        read_values(frame[filled], layout), read_groups(frame[filled], layout)
    )
    labels = pd.Series(layout.label_values, dtype=None if filled.all() else object)
    return labels.reindex(decisions).set_axis(frame.index).to_frame("prediction")


def _rounded_up(epsilon: float) -> str:
    return f"{math.ceil(epsilon * 1000) / 1000:g}"
