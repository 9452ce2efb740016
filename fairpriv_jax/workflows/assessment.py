"""A model's figures on test rows. They have no noise, and are not private."""

import math
from typing import Any, Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from fairpriv_jax import fairness
from fairpriv_jax.choices import Metric
from fairpriv_jax.model import Coded, Model
from fairpriv_jax.pipeline.budget import Budget
from fairpriv_jax.pipeline.release import Record
from fairpriv_jax.workflows.run import Part, Run, majority_accuracy, majority_label

UNKNOWN = "(unknown)"
_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"
_METRICS = get_args(Metric)
_RATES = "positive_rate", "true_positive_rate", "false_positive_rate"


def assess(
    model: Model, record: Record, run: Run, budget: Budget
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """The figures for a summary, a table of every metric's gap, and one of each group's rates."""
    test, names = run.test, run.test.table.layout.group_names
    named = model.layout.group_names
    model_groups = Coded(test.groups, names).recoded(named, other=len(named))
    logits = model.logits(test.table.values(model.layout.columns, test.rows), model_groups)
    decisions = model.decider.margins(logits, model_groups) > 0
    counts = decision_counts(decisions, test)
    effective = [counts * _effective_shares(decisions, test, by_label) for by_label in (0, 1)]
    found = jax.device_get(_measured(*effective))
    gaps = pd.DataFrame(found["gaps"], columns=["gap", "lower", "upper"], dtype=float)
    gaps.insert(0, "metric", _METRICS)

    limited = {name.casefold(): supported for name, supported in record.supported.items()}
    groups = pd.DataFrame({"group": [*names, UNKNOWN], "rows": counts.sum((1, 2)).astype(int)})
    groups["pooled"] = [*(name.casefold() not in limited for name in names), True]
    groups["accuracy"] = found["accuracy"]
    for name, columns in zip(_RATES, found["rates"], strict=True):
        groups[[name, f"{name}_lower", f"{name}_upper"]] = columns
    if run.table.privileged is not None:
        reference = groups.positive_rate[run.table.privileged]
        groups["difference_from_privileged"] = groups.positive_rate - reference
        groups["ratio_to_privileged"] = groups.positive_rate / (reference or np.nan)

    gap, *interval = gaps.set_index("metric").loc[budget.metric]
    compared = {"opportunity": _RATES[1:2], "odds": _RATES[1:]}.get(budget.metric, _RATES[:1])
    real = groups[:-1]
    unmeasured = list(real.group[real[list(compared)].isna().any(axis=1)])
    used, expected = ([c.name for c in own.layout.columns] for own in (model, run.table))
    figures = {
        "test_accuracy": float((decisions == test.labels).mean()),
        "test_auc": _auc(logits, test.labels),
        "test_gap": None if math.isnan(gap) else gap,
        "test_gap_interval": None if math.isnan(gap) else interval,
        "metric": budget.metric,
        "max_gap": budget.max_gap,
        "gap_verdict": _verdict(interval, budget.max_gap, is_whole=not unmeasured),
        "gap_limit_met": gap <= budget.max_gap,
        "limit_feasible": record.feasible,
        "standards": {name: bool(met) for name, met in found["standards"].items()},
        "pooled_groups": list(real.group[real.pooled]),
        "unsupported_groups": [name for name in names if not limited.get(name.casefold(), True)],
        "unmeasured_groups": unmeasured,
        "unused_columns": [name for name in expected if name not in used],
        "unexpected_columns": [name for name in used if name not in expected],
        "majority_accuracy": majority_accuracy(run.training, test),
        "beats_majority": _beats(decisions, majority_label(run.training), test),
    }
    return figures, gaps, groups if groups.rows.iloc[-1] else real


def decision_counts(decisions: np.ndarray, part: Part) -> np.ndarray:
    """`fairness.confusion` over the table's groups, and last the rows that have none."""
    count = len(part.table.layout.group_names) + 1
    return np.asarray(fairness.confusion(decisions, part.labels, part.groups, group_count=count))  # type: ignore[arg-type]


def _verdict(interval: list[float], limit: float, *, is_whole: bool) -> str:
    """`is_whole` is false if the interval leaves out a group."""
    lower, upper = interval
    if lower > limit:
        return "missed"
    return "met" if limit >= 1 or (upper <= limit and is_whole) else "cannot tell"


def _auc(scores: np.ndarray, labels: np.ndarray) -> float | None:
    """The chance that a positive row outscores a negative one, with ties as halves."""
    negatives, positives = np.sort(scores[labels == 0]), np.sort(scores[labels == 1])
    if not (len(negatives) and len(positives)):
        return None
    below = [np.searchsorted(negatives, positives, side).mean() for side in _SIDES]
    return float(np.mean(below) / len(negatives))


def _beats(decisions: np.ndarray, constant: bool, test: Part) -> bool:
    """McNemar's test, over people: only rows on which two classifiers disagree tell them apart."""
    gains = (decisions == test.labels).astype(int) - (constant == test.labels)
    by_person = gains if test.people is None else np.bincount(test.people, gains)
    return bool(gains.sum() > 1.96 * np.linalg.norm(by_person))


def _effective_shares(decisions: np.ndarray, test: Part, by_label: int) -> np.ndarray:
    """For each group, or group and label, how much of an independent row each row is worth.

    That is one over the design effect of its rate of positive decisions, with people as clusters.
    """
    shape = len(test.table.layout.group_names) + 1, 1 + by_label, 1
    shares = np.ones(math.prod(shape), np.float32)
    if test.people is not None:
        cells = test.groups * (1 + by_label) + test.labels * by_label
        for cell in np.unique(cells):
            own, people = decisions[cells == cell], test.people[cells == cell]
            # Where all decisions are alike, so are a person's.
            residuals = own - own.mean() if own.any() != own.all() else np.ones(len(own))
            clustered = np.square(np.bincount(people, residuals)).sum()
            shares[cell] = residuals @ residuals / max(clustered, residuals @ residuals)
    return shares.reshape(shape)


@jax.jit
def _measured(by_group: Array, by_label: Array) -> dict[str, Any]:
    """From counts that are scaled for each kind of rate. The unknown group has no part in a gap."""
    counts = dict(zip(_METRICS, (by_group, by_group, by_label, by_label), strict=True))

    def with_intervals(metric: Metric) -> Array:
        rates = fairness.rates(counts[metric], metric)
        return jnp.stack([rates, *fairness.rate_intervals(counts[metric], metric)], -1)

    gaps = [
        [fairness.gap(own[:-1], metric), *fairness.gap_interval(own[:-1], metric)]
        for metric, own in counts.items()
    ]
    return {
        "gaps": jnp.array(gaps),
        "rates": jnp.vstack([with_intervals("parity"), with_intervals("odds")]),
        "accuracy": fairness.accuracy(by_group[:, None]),
        "standards": fairness.standards_met(by_group[:-1]),
    }
