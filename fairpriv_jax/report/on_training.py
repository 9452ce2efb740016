"""What a reader is told about a trained model."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from fairpriv_jax.choices import Metric
from fairpriv_jax.errors import listed
from fairpriv_jax.model import Model, Statement
from fairpriv_jax.model.saved import MODEL
from fairpriv_jax.pipeline.facts import unnamed_negative
from fairpriv_jax.report import plots
from fairpriv_jax.report.figure import Plot
from fairpriv_jax.report.page import Answers, Listing, Section

GAP_MEANINGS: dict[Metric, str] = {
    "parity": "the highest group's rate of positive decisions minus the lowest's",
    "impact": "one minus the lowest group's rate of positive decisions over the highest's",
    "opportunity": "the highest group's true-positive rate minus the lowest's",
    "odds": "the larger of the groups' gaps in true-positive and false-positive rates",
}
_VERDICTS = {
    "met": "meets the limit of {limit:g}",
    "missed": "MISSES the limit of {limit:g}",
    "cannot tell": "may lie on either side of the limit of {limit:g}: the test rows cannot tell",
}


def answers(
    model: Model,
    summary: dict[str, Any],
    gaps: pd.DataFrame,
    groups: pd.DataFrame,
    privileged: int | None,
) -> Answers:
    lines = [
        f"The model {_guarantee(model.statement)}. "
        f"Its test accuracy is {summary['test_accuracy']:.1%}, against "
        f"{summary['majority_accuracy']:.1%} for always predicting the majority class.",
        _gap(summary),
        *_worst_other_gap(gaps, summary["metric"]),
        *_privilege(groups, privileged),
    ]
    if model.layout.group_names:
        lines.append(
            "It uses each row's group to decide, which some laws on hiring and credit forbid. "
            "--group-blind trains a model that does not."
        )
    if not summary["beats_majority"]:
        lines.append("It is NOT USEFUL: it does not clearly beat the majority class.")
    if not summary["limit_feasible"]:
        lines.append("Training found no way to meet the limit, and took the smallest gap.")
    if pooled := summary["pooled_groups"]:
        lines.append(
            f"It pools {listed(pooled, 12)}, since they were neither declared nor common enough to "
            "name privately. They get the common threshold, and the limit was not held on them. "
            "To change that, list every group in --groups."
        )
    if weak := summary["unsupported_groups"]:
        lines.append(f"There are too few rows in {listed(weak)} to hold that gap limit at this ε.")
    if unused := summary["unused_columns"]:
        lines.append(
            f"It ignores {listed(unused)}, whose values are too few or scattered to find "
            "privately. Give their bounds or categories in a schema."
        )
    if unexpected := summary["unexpected_columns"]:
        lines.append(
            f"It does use {listed(unexpected)}, since noise hid what they hold. Name them in "
            "--exclude to leave them out."
        )
    negative, positive = model.layout.label_values
    if negative == unnamed_negative(positive):
        lines.append(
            f"It calls the negative label {negative!r}, since that was too rare to name privately. "
            "Give it with --negative."
        )
    if summary["epsilon"] is None:
        lines.append(model.statement.terms[0])
    if summary["seeded"]:
        lines.append("Its noise came from a seed. Train without one before you release it.")
    return {"Can you have a private and fair model?": lines}


def sections(
    model: Model, summary: dict[str, Any], gaps: pd.DataFrame, groups: pd.DataFrame
) -> list[Section]:
    comparison = pd.DataFrame(
        {
            "classifier": ["this model", "majority class"],
            "test_accuracy": [summary["test_accuracy"], summary["majority_accuracy"]],
            "test_gap": np.array([summary["test_gap"], 0.0], float),
        }
    )
    rule = "a rule for each group" if model.layout.group_names else "one threshold for everyone"
    passes = {name: "passes" if ok else "fails" for name, ok in summary["standards"].items()}
    notes = [
        f"{summary['learner']} with {rule}, trained on {summary['training_rows']:,} rows "
        f"and tested on {summary['test_rows']:,} others. "
        f"The gap is {GAP_MEANINGS[summary['metric']]}.",
        f"On test rows it {passes['lenient']} the lenient standard (a parity gap of 0.1), "
        f"{passes['strict']} the strict one (0.05), and {passes['four_fifths']} the 80% rule.",
    ]
    tables = [
        Listing("Beside the baseline", comparison),
        Listing("Gaps on test rows, with 95% intervals", gaps),
        Listing("Rates on test rows, with 95% intervals", groups),
    ]
    caption = "Test rates by group, with 95% intervals."
    rates = Plot(plots.group_rates, (groups,), 0.9 + 0.3 * len(groups), caption)
    statement = model.statement
    guarantee = f"The file {MODEL} {_guarantee(statement)}. No other file has any guarantee."
    stages = Listing("Stages", pd.DataFrame(map(asdict, statement.stages)))
    return [
        Section("The model", notes, [rates], tables),
        Section("Privacy statement", [guarantee, *statement.terms], tables=[stages]),
    ]


def gap_name(metric: Metric) -> str:
    return "gap" if metric == "parity" else f"{metric} gap"


def rounded_up(epsilon: float, digits: int = 3) -> str:
    return f"{math.ceil(epsilon * 10**digits) / 10**digits:g}" if math.isfinite(epsilon) else "∞"


def _guarantee(statement: Statement) -> str:
    if statement.epsilon is None:
        return "is NOT PRIVATE, since one of its steps is not covered by ε"
    unit = "" if statement.person is None else ", for each person"
    return f"has ε {rounded_up(statement.epsilon)} at δ {statement.delta:g}{unit}"


def _worst_other_gap(gaps: pd.DataFrame, limited: Metric) -> list[str]:
    """Impact is a ratio, and so is not compared with the differences."""
    others = gaps[~gaps.metric.isin([limited, "impact"])].dropna()
    if others.empty:
        return []
    worst = others.loc[others.gap.idxmax()]
    return [
        f"Of the gaps with no limit, the largest is in {worst.metric}: {worst.gap:.3f} "
        f"({worst.lower:.3f} to {worst.upper:.3f})."
    ]


def _privilege(groups: pd.DataFrame, privileged: int | None) -> list[str]:
    if privileged is None:
        return []
    others = groups.drop(privileged).dropna(subset="ratio_to_privileged")
    if others.empty:
        return []
    worst = others.loc[others.ratio_to_privileged.idxmin()]
    return [
        f"On its {worst.rows:,} test rows, group {worst.group} gets positive decisions at "
        f"{worst.ratio_to_privileged:.0%} of the rate of the privileged group, "
        f"{groups.group[privileged]}."
    ]


def _gap(summary: dict[str, Any]) -> str:
    gap, limit, name = summary["test_gap"], summary["max_gap"], gap_name(summary["metric"])
    if gap is None:
        return f"Its {name} is unknown, since the test rows give no two rates to compare."
    lower, upper = summary["test_gap_interval"]
    outcome = _VERDICTS[summary["gap_verdict"]].format(limit=limit)
    if summary["gap_verdict"] == "met" and not summary["beats_majority"]:
        outcome += ", as a constant classifier also would"
    if unmeasured := summary["unmeasured_groups"]:
        outcome += f". That leaves out {listed(unmeasured)}, for want of test rows"
    return f"Its test {name}, {gap:.3f} ({lower:.3f} to {upper:.3f}), {outcome}."
