"""Whether the gap limit and its verdict hold on new rows, for groups that are alike or not."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import expit

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax import fairness
from fairpriv_jax.choices import Metric
from fairpriv_jax.model import Model

SEEDS = range(1200, 1208)
_FRESH_ROWS = 100_000  # for each group
# Rows, each group's share of them, and the range of the groups' means in each column.
POPULATIONS = {
    "2 alike": (2_000, [1] * 2, 0.0),
    "5 alike": (2_000, [1] * 5, 0.0),
    "100 alike": (20_000, [1] * 100, 0.0),
    "2 that differ, few rows": (2_000, [1] * 2, 0.4),
    "2 that differ": (40_000, [1] * 2, 0.4),
    "5 that differ": (80_000, [1] * 5, 0.4),
    "12 that differ": (20_000, [1] * 12, 0.4),
    "A 2% minority, few rows": (20_000, [49, 1], 0.4),
    "A 2% minority": (160_000, [49, 1], 0.4),
}


def limit_of(metric: Metric) -> float:
    return 0.2 if metric == "impact" else 0.05


def drawn(generator: np.random.Generator, shifts: np.ndarray) -> tuple[dict, np.ndarray]:
    """Each row's columns, and its chance of a positive label."""
    x = generator.normal(size=(3, len(shifts))) + shifts
    return dict(zip("abc", x, strict=True)), expit([1.5, 1.0, -0.5] @ x - 0.7)


@cache
def _fresh(shift: float) -> tuple[dict, np.ndarray]:
    """Every group gets the same draws, so that groups which are alike show no sampling error."""
    return drawn(np.random.default_rng(0), np.full(_FRESH_ROWS, shift))


def true_gap(model: Model, shifts: np.ndarray, metric: Metric) -> float:
    nobody, counts = np.zeros(_FRESH_ROWS, int), []
    logits = {shift: model.logits(_fresh(shift)[0], nobody) for shift in set(shifts)}
    for group, shift in enumerate(shifts):
        decisions = model.decider.margins(logits[shift], group * (not model.group_blind)) > 0
        chances = _fresh(shift)[1]
        counts.append([np.bincount(decisions, own, 2) for own in (1 - chances, chances)])
    return float(fairness.gap(np.array(counts, np.float32), metric))


def _run(seed: int, population: str, metric: Metric, blind: bool) -> dict[str, bool]:
    (rows, sizes, spread), generator = POPULATIONS[population], np.random.default_rng(seed)
    shifts, names = np.linspace(0, spread, len(sizes)), [f"g{i:02}" for i in range(len(sizes))]
    groups = generator.choice(len(sizes), rows, p=np.divide(sizes, sum(sizes)))
    values, chances = drawn(generator, shifts[groups])
    labels = (generator.random(rows) < chances).astype(int)
    frame = pd.DataFrame(values).assign(group=np.array(names)[groups], label=labels)
    roles = {"label": "label", "positive": 1, "group": "group", "groups": names}
    limit = {"max_gap": limit_of(metric), "metric": metric, "group_blind": blind}
    training = fairpriv_jax.train(frame, **roles, **limit, seed=seed)
    gap, summary = true_gap(training.model, shifts, metric), training.summary
    holds, supported = gap <= limit_of(metric), not summary["unsupported_groups"]
    return {
        "under 0.025": gap < 0.025,
        "within the limit": holds,
        "supported": supported,
        "supported and within": supported and holds,
        "met": summary["gap_verdict"] == "met",
        "falsely met": summary["gap_verdict"] == "met" and not holds,
    }


def measure() -> Iterator[Row]:
    """The true gap at ε = 1, and what the findings said: of 32 runs, eight for each metric"""
    for population, blind in itertools.product(POPULATIONS, (False, True)):
        cases = itertools.product(get_args(Metric), SEEDS)
        runs = pd.DataFrame([_run(seed, population, metric, blind) for metric, seed in cases])
        rows, mode = f"{POPULATIONS[population][0]:,}", "group-blind" if blind else "thresholds"
        yield {"groups": population, "rows": rows, "mode": mode, **runs.sum().map(str)}
