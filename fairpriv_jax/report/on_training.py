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
from fairpriv_jax.report import curves, plots
from fairpriv_jax.report.figure import Plot
from fairpriv_jax.report.page import Answers, Curves, Listing, Section

GAP_MEANINGS: dict[Metric, str] = {
    "parity": "the highest group's rate of positive decisions minus the lowest's",
    "impact": "one minus the lowest group's rate of positive decisions over the highest's",
    "opportunity": "the highest group's true-positive rate minus the lowest's",
    "odds": "the larger of the groups' gaps in true-positive and false-positive rates",
}
_RANKING = ["auc", "mean_probability", "label_rate", "calibration_error"]
_VERDICTS = {
    "met": "meets the limit of {limit:g}",
    "missed": "MISSES the limit of {limit:g}",
    "cannot tell": "may lie on either side of the limit of {limit:g}: the rows cannot tell",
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
        _ranking(summary),
        _gap(summary),
        *_worst_other_gap(gaps, summary["metric"]),
        *_privilege(groups, privileged),
    ]
    if model.layout.group_names:
        lines.append(
            "It uses each row's group to decide, which some laws on hiring and credit forbid. "
            "--group-blind trains a model that does not."
        )
    lines += _use(summary)
    if not summary["limit_feasible"]:
        lines.append("Training found no way to meet the limit, and took the smallest gap.")
    if pooled := summary["pooled_groups"]:
        lines.append(
            f"It pools {listed(pooled, 12)}, since they were neither declared nor common enough to "
            "name privately. They get the common threshold, and the limit was not held on them. "
            "To change that, list every group in --groups."
        )
    if weak := summary["unsupported_groups"]:
        lines.append(
            f"There are too few rows in {listed(weak)} to hold that gap limit at this ε."
            + _needed(summary)
        )
    if (unused := summary["unused_columns"]) and summary["screened"]:
        lines.append(
            f"The rows are too few for so many columns at this ε, so it chose among them by noisy "
            f"scores, and ignores {listed(unused)}. To choose for yourself, give --columns."
        )
    elif unused:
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
    ranking = groups[["group", "rows", "true_positive_rate", *_RANKING]]
    ranking = ranking.rename(columns={"true_positive_rate": "recall"})
    tables = [
        Listing("Beside the baseline", comparison),
        Listing("Gaps on test rows, with 95% intervals", gaps),
        Listing("Rates on test rows, with 95% intervals", groups.drop(columns=_RANKING)),
        Listing("AUC, recall and calibration on test rows", ranking),
    ]
    caption = "Test rates by group, with 95% intervals."
    rates = Plot(plots.group_rates, (groups,), 0.9 + 0.3 * len(groups), caption)
    statement = model.statement
    guarantee = f"The file {MODEL} {_guarantee(statement)}. No other file has any guarantee."
    stages = Listing("Stages", pd.DataFrame(map(asdict, statement.stages)))
    return [
        Section("The model", notes, [rates], tables),
        *_curves(model),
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
    outcome = _VERDICTS[summary["gap_verdict"]].format(limit=limit)
    if summary["gap_verdict"] == "met" and summary["test_positive_rate"] in (0, 1):
        outcome += ", as a constant classifier also would"
    if unmeasured := summary["unmeasured_groups"]:
        outcome += f". That leaves out {listed(unmeasured)}, for want of rows"
    tested = _with_interval(gap, summary["test_gap_interval"])
    if summary["verdict_rows"] == summary["test_rows"]:
        return f"Its test {name}, {tested}, {outcome}."
    whole = _with_interval(summary["gap"], summary["gap_interval"])
    return (
        f"Its test {name} is {tested}. With the training rows too it is {whole}, which {outcome}."
    )


def _with_interval(value: float, interval: list[float]) -> str:
    return f"{value:.3f} ({interval[0]:.3f} to {interval[1]:.3f})"


def _ranking(summary: dict[str, Any]) -> str:
    if summary["test_auc"] is None:
        return "The test rows all have one label, so its AUC is unknown."
    precision = summary["test_precision"]
    return (
        f"Its probabilities have an AUC of {summary['test_auc']:.3f}, and are off by "
        f"{summary['test_calibration_error']:.3f} on average over deciles. It gives "
        f"{summary['test_positive_rate']:.1%} of the test rows the positive label, for a recall of "
        f"{summary['test_recall']:.1%}"
    ) + ("." if precision is None else f" and a precision of {precision:.1%}.")


def _use(summary: dict[str, Any]) -> list[str]:
    """Accuracy is no measure of a model that was given another aim."""
    asked, given = summary["accept_share"], summary["test_positive_rate"]
    if summary["cost_ratio"] is not None or asked is not None:
        if given in (0, 1):
            return ["It is NOT USEFUL: it gives every test row the same decision."]
        if not summary["ranks_well"]:
            return ["It is NOT USEFUL: its AUC is not clearly above 0.55, where chance has 0.5."]
        return [] if asked is None else _missed_share(summary, asked, given)
    if summary["beats_majority"]:
        return []
    if not summary["ranks_well"]:
        return ["It is NOT USEFUL: it does not clearly beat the majority class."]
    return [
        "Its decisions do not clearly beat the majority class, though its scores rank the rows. "
        "Set its aim with --cost-ratio or --accept-share, or use predict --scores."
    ]


def _missed_share(summary: dict[str, Any], asked: float, given: float) -> list[str]:
    variance = asked * (1 - asked)
    if abs(given - asked) <= 0.1 * variance + 3 * (variance / summary["test_rows"]) ** 0.5:
        return []
    causes = "Tied scores, the gap limit or too few rows can cause that."
    if "person" in summary:
        causes = "The share is held with each person counted once, however many rows they have."
    return [f"It accepts {given:.1%} of the test rows, where {asked:.1%} was asked for. {causes}"]


def _needed(summary: dict[str, Any]) -> str:
    rows, epsilon = summary["rows_needed"], summary["epsilon_needed"]
    if rows is None:
        return ""
    other = ". A larger ε alone would not do" if epsilon is None else f", or ε {epsilon:g}"
    return f" It would take about {rows:,} training rows with these groups' shares{other}."


def _curves(model: Model) -> list[Section]:
    if not hasattr(model.scorer, "contributions") or not model.layout.columns:
        return []
    names = [column.name for column in model.layout.columns]
    pairs = [f"{names[a]!r} with {names[b]!r}" for a, b in (p.columns for p in model.scorer.pairs)]  # type: ignore[attr-defined]
    notes = [f"The score also has a term for {', and for '.join(pairs)}."] if pairs else []
    caption = (
        "What each column adds to the logit, beside the average person. A numeric axis follows the "
        "model's knots, and so is not even."
    )
    figure = Curves(curves.panels(model.layout.columns, model.scorer), caption)
    return [Section("How it scores", notes, [figure])]
