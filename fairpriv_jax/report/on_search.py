"""What a reader is told about a search, and about the choice of a trial."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from fairpriv_jax.choices import Metric
from fairpriv_jax.report import plots
from fairpriv_jax.report.figure import Plot
from fairpriv_jax.report.on_training import GAP_MEANINGS, gap_name, rounded_up
from fairpriv_jax.report.page import Answers, Cloud, Listing, Section

_PAPER_CAVEAT = (
    "The paper's ε covers DP-SGD alone. Its scaling and repair read rows without noise, so these "
    "models are NOT private."
)


def answers(trials: pd.DataFrame, choice: Sequence[str]) -> Answers:
    lines = ["There is no front, since the validation rows give no two rates to compare."]
    if trials.gap.notna().any():
        lines = [
            f"Of {len(trials)} trials, the front has {trials.on_front.sum()}: "
            "those that no other beats in privacy, fairness and accuracy at once. A smaller ε "
            "is more private, and a smaller gap between groups is fairer.",
            *choice,
        ]
    return {"Which mixes of privacy, fairness and accuracy can you have?": lines}


def sections(
    trials: pd.DataFrame,
    options: dict[str, Any],
    *,
    reference: Sequence[float],
    baseline: float,
    curve: pd.Series,
    test_hypervolume: float,
    cost: str,
) -> list[Section]:
    """`curve` is the validation hypervolume by trial, from the `reference` point."""
    accuracy, gap, epsilon = reference
    notes = [
        f"The {options['strategy']} strategy chose each trial's settings. A trial is on the "
        "front when no other is as good in accuracy, gap and ε, and better in one. Validation "
        "rows decide that; test rows are only reported. "
        f"The gap is {GAP_MEANINGS[options['metric']]}.",
        f"Hypervolume is what the front dominates, from accuracy {accuracy:.1%}, gap {gap:g} "
        f"and ε {epsilon:g}. It is {curve.iloc[-1]:.5f} on validation rows and "
        f"{test_hypervolume:.5f} on test rows. The majority class scores {baseline:.1%}.",
        _PAPER_CAVEAT + " The ε shown is the true one for DP-SGD, a little above the paper's."
        if options["preset"] == "paper"
        else "A trial's ε covers all of its stages.",
        f"That ε, at δ {options['delta']:g}, is what one trial alone costs. {cost}",
    ]
    progress = "The search's progress. A flat end suggests that more trials would add little."
    figures: list[Plot | Cloud] = [
        Plot(plots.trade_offs, (trials, baseline), 3.4, "The front, from three sides."),
        Cloud(trials, "Drag to turn. Point at a trial for its settings."),
        Plot(plots.search_progress, (curve,), 2.8, progress),
    ]
    domain = pd.DataFrame(options["domain"].items(), columns=["setting", "values"])
    outcomes = ["trial", "epsilon", "accuracy", "gap", "test_accuracy", "test_gap", "on_front"]
    shown = trials[[*outcomes, *domain.setting]].sort_values("accuracy", ascending=False)
    tables = [
        Listing("Trials, most accurate first", shown, is_trials=True),
        Listing("Domain", domain, is_folded=True),
    ]
    return [Section("What can you have?", notes, figures, tables)]


def limits(epsilon: float, max_gap: float, metric: Metric) -> str:
    return f"ε ≤ {epsilon:g} and a validation {gap_name(metric)} ≤ {max_gap:g}"


def best(trial: pd.Series, limits: str) -> str:
    return f"The most accurate with {limits} is {_told(trial)}."


def misses(nearest: pd.DataFrame, limits: str, any_useful: bool) -> list[str]:
    lead = f"NONE with {limits} beats" if any_useful else "NO trial beats"
    near = [f"Near it is {_told(row)}." for _, row in nearest.iterrows()]
    return [f"{lead} always predicting the majority class.", *near]


def caveats(options: dict[str, Any], trials: int, *, finished: bool) -> list[str]:
    lines = [_PAPER_CAVEAT] if options["preset"] == "paper" else []
    if not finished:
        lines.append(f"The search stopped at {trials} of {options['trials']} trials.")
    return lines


def cost_of_choosing(trials: int, epsilon: float, delta: float) -> str:
    return (
        f"The choice among {trials} trials is not covered: their training together would cost "
        f"ε {rounded_up(epsilon, 2)} at δ {delta:.2g}, and their validation figures have no noise "
        "at all."
    )


def chosen(trial: int, cost: str) -> str:
    return f"The settings are those of trial {trial} of a search. {cost}"


def _told(trial: pd.Series) -> str:
    return (
        f"trial {trial.trial}: ε {rounded_up(trial.epsilon)}, "
        f"validation accuracy {trial.accuracy:.1%} and gap {trial.gap:.3f}, "
        f"test accuracy {trial.test_accuracy:.1%} and gap {trial.test_gap:.3f}"
    )
