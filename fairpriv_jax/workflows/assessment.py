"""A model's figures on test rows. They have no noise, and are not private."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from fairpriv_jax import fairness, pipeline
from fairpriv_jax.fairness import Metric
from fairpriv_jax.workflows.run import Run, majority_accuracy, majority_label

GAP_MEANINGS: dict[Metric, str] = {
    "parity": "the highest group's rate of positive decisions minus the lowest's",
    "impact": "one minus the lowest group's rate of positive decisions over the highest's",
    "opportunity": "the highest group's true-positive rate minus the lowest's",
    "odds": "the larger of the groups' gaps in true-positive and false-positive rates",
}
_RATES = "positive_rate", "true_positive_rate", "false_positive_rate"


def assess(model: pipeline.Model, run: Run) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """The figures for a summary, a table of every metric's gap, and one of each group's rates."""
    test, budget, names = run.test, run.budget, model.layout.group_names
    decisions = model.decide(test.values, test.groups)
    counts = fairness.confusion(decisions, test.labels, test.groups, group_count=len(names))
    found = jax.device_get(_measured(counts))
    gaps = pd.DataFrame(found["gaps"], columns=["gap", "lower", "upper"], dtype=float)
    gaps.insert(0, "metric", list(GAP_MEANINGS))
    groups = pd.DataFrame(
        {"group": names, "rows": np.asarray(counts, int).sum((1, 2)), "accuracy": found["accuracy"]}
    )
    for name, columns in zip(_RATES, found["rates"], strict=True):
        groups[[name, f"{name}_lower", f"{name}_upper"]] = columns
    if run.table.privileged is not None:
        reference = groups.positive_rate[run.table.privileged]
        groups["difference_from_privileged"] = groups.positive_rate - reference
        groups["ratio_to_privileged"] = groups.positive_rate / (reference or np.nan)

    gap, *interval = gaps.set_index("metric").loc[budget.metric]
    compared = {"opportunity": _RATES[1:2], "odds": _RATES[1:]}.get(budget.metric, _RATES[:1])
    unmeasured = groups.group[groups[list(compared)].isna().any(axis=1)]
    accuracy, baseline = float((decisions == test.labels).mean()), majority_accuracy(run.rows, test)
    # McNemar's test: only rows on which the two classifiers disagree tell them apart.
    disagreements = (decisions != majority_label(run.rows)).sum()
    supported = getattr(model.classifier.rule, "supported", [True] * len(names))
    figures = {
        "test_accuracy": accuracy,
        "test_gap": None if math.isnan(gap) else gap,
        "test_gap_interval": None if math.isnan(gap) else interval,
        "metric": budget.metric,
        "max_gap": budget.max_gap,
        "gap_limit_met": gap <= budget.max_gap,
        "limit_feasible": bool(getattr(model.classifier.rule, "feasible", True)),
        "standards": {name: bool(met) for name, met in found["standards"].items()},
        "unsupported_groups": [name for name, ok in zip(names, supported, strict=True) if not ok],
        "unmeasured_groups": list(unmeasured),
        "unused_columns": [c.name for c in model.layout.columns if pipeline.is_blind(c)],
        "majority_accuracy": baseline,
        "beats_majority": bool(
            round((accuracy - baseline) * len(test)) > 1.96 * math.sqrt(disagreements)
        ),
    }
    return figures, gaps, groups


@jax.jit
def _measured(counts: Array) -> dict[str, Any]:
    def with_intervals(metric: Metric) -> Array:
        return jnp.stack(
            [fairness.rates(counts, metric), *fairness.rate_intervals(counts, metric)], -1
        )

    gaps = [[fairness.gap(counts, m), *fairness.gap_interval(counts, m)] for m in GAP_MEANINGS]
    return {
        "gaps": jnp.array(gaps),
        "rates": jnp.vstack([with_intervals("parity"), with_intervals("odds")]),
        "accuracy": fairness.accuracy(counts[:, None]),
        "standards": fairness.standards_met(counts),
    }
