"""A model's figures on test rows. They have no noise, and are not private."""

import math
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from fairpriv_jax import fairness
from fairpriv_jax.choices import Metric
from fairpriv_jax.model import Coded, Model
from fairpriv_jax.pipeline.budget import MOST_EPSILON, SCREENING
from fairpriv_jax.pipeline.people import count_people
from fairpriv_jax.pipeline.release import Record
from fairpriv_jax.workflows import ranking
from fairpriv_jax.workflows.run import Part, Run, majority_accuracy, majority_label

UNKNOWN = "(unknown)"
_MOST_POOLED_EPSILON, _MOST_POOLED_ROWS = 4.0, 400_000
_METRICS = get_args(Metric)
_RATES = "positive_rate", "true_positive_rate", "false_positive_rate"


def assess(
    model: Model, record: Record, run: Run, limit: fairness.Limit
) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """The figures for a summary, a table of every metric's gap, and one of each group's rates."""
    test, names = run.test, run.test.table.layout.group_names
    decisions, probabilities = _predicted(model, test)
    counts, found = _counted(decisions, test)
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

    ranked = ranking.by_group(probabilities, test.labels, test.groups, len(groups))
    groups[list(ranked)] = ranked
    overall = ranking.figures(probabilities, test.labels)

    gap, *interval = gaps.set_index("metric").loc[limit.metric]
    real = groups[:-1]
    people = count_people(test.table.rows.people, test.rows)
    used, expected = ([c.name for c in own.layout.columns] for own in (model, run.table))
    figures = {
        "test_accuracy": float((decisions == test.labels).mean()),
        "test_auc": overall["auc"],
        "test_calibration_error": overall["calibration_error"],
        "test_positive_rate": float(decisions.mean()),
        "test_recall": _mean(decisions[test.labels == 1]),
        "test_precision": _mean(test.labels[decisions]),
        "test_label_rate": overall["label_rate"],
        "test_gap": None if math.isnan(gap) else gap,
        "test_gap_interval": None if math.isnan(gap) else interval,
        "metric": limit.metric,
        "max_gap": limit.max_gap,
        "cost_ratio": limit.cost_ratio,
        "accept_share": limit.accept_share,
        **_verdict(model, run, limit, found),
        "gap_limit_met": gap <= limit.max_gap,
        "limit_feasible": record.feasible,
        "standards": {name: bool(met) for name, met in found["standards"].items()},
        "pooled_groups": list(real.group[real.pooled]),
        "unsupported_groups": [name for name in names if not limited.get(name.casefold(), True)],
        **_needs(record, run, model.statement.training_epsilon),
        "screened": any(charge.stage == SCREENING for charge in model.statement.ledger),
        "unused_columns": [name for name in expected if name not in used],
        "unexpected_columns": [name for name in used if name not in expected],
        "majority_accuracy": majority_accuracy(run.training, test),
        "beats_majority": _beats(decisions, majority_label(run.training), test),
        "ranks_well": ranking.ranks_well(overall["auc"], test.labels, people),
    }
    return figures, gaps, groups if groups.rows.iloc[-1] else real


def decision_counts(decisions: np.ndarray, part: Part) -> np.ndarray:
    """`fairness.confusion` over the table's groups, and last the rows that have none."""
    count = len(part.table.layout.group_names) + 1
    return np.asarray(fairness.confusion(decisions, part.labels, part.groups, group_count=count))  # type: ignore[arg-type]


def _predicted(model: Model, part: Part) -> tuple[np.ndarray, np.ndarray]:
    """Each row's decision and probability."""
    named = model.layout.group_names
    groups = Coded(part.groups, part.table.layout.group_names).recoded(named, other=len(named))
    logits = model.logits(part.table.values(model.layout.columns, part.rows), groups)
    margins = model.decider.margins(logits, groups)
    return margins > 0, model.calibration.probabilities(logits, groups)


def _counted(decisions: np.ndarray, part: Part) -> tuple[np.ndarray, dict[str, Any]]:
    counts = decision_counts(decisions, part)
    effective = [counts * _effective_shares(decisions, part, by_label) for by_label in (0, 1)]
    return counts, jax.device_get(_measured(*effective))


def _verdict(model: Model, run: Run, limit: fairness.Limit, found: dict) -> dict[str, Any]:
    """`found` is for the test rows. Training rows count too, if ε bars fitting them closely.

    Test rows that the user gave may be of another population, and then decide alone.
    """
    part, epsilon = run.test, model.statement.epsilon
    if part.table is run.table and epsilon is not None and epsilon <= _MOST_POOLED_EPSILON:
        trained = run.training.rows[:: len(run.training.rows) // _MOST_POOLED_ROWS + 1]
        part = Part(run.table, np.concatenate([trained, part.rows]))
        _, found = _counted(_predicted(model, part)[0], part)
    gap, lower, upper = found["gaps"][_METRICS.index(limit.metric)].tolist()
    compared = {"opportunity": [1], "odds": [1, 2]}.get(limit.metric, [0])
    is_unmeasured = np.isnan(found["rates"][compared, :-1, 0]).any(0)
    verdict = "cannot tell"
    if lower > limit.max_gap:
        verdict = "missed"
    elif limit.max_gap >= 1 or (upper <= limit.max_gap and not is_unmeasured.any()):
        verdict = "met"
    return {
        "gap_verdict": verdict,
        "verdict_rows": len(part.rows),
        "gap": None if math.isnan(gap) else gap,
        "gap_interval": None if math.isnan(gap) else [lower, upper],
        "unmeasured_groups": np.array(part.table.layout.group_names)[is_unmeasured].tolist(),
    }


def _needs(record: Record, run: Run, epsilon: float | None) -> dict[str, float | None]:
    """About how many training rows, or else what ε, would support the limit in every group."""
    rows, more = (0, 0) if record.shortfall is None else record.shortfall.tolist()
    is_reachable = rows > 1 and epsilon is not None and more * epsilon <= MOST_EPSILON
    return {
        "rows_needed": int(float(f"{1.1 * rows * len(run.training.rows):.2g}"))
        if rows > 1
        else None,
        "epsilon_needed": float(f"{1.2 * more * (epsilon or 0):.2g}") if is_reachable else None,
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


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
