"""Whether the gap limit and its verdict hold on new rows, for groups that are alike or not."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax import fairness
from fairpriv_jax.choices import Metric
from fairpriv_jax.model import Model

SEEDS = range(1100, 1120)
LIMIT = 0.05
_FRESH_ROWS = 40_000  # for each group
# Rows, groups, the range of the groups' means in each column, and the metric.
POPULATIONS: list[tuple[int, int, float, Metric]] = [
    (2_000, 2, 0.0, "parity"),
    (2_000, 5, 0.0, "parity"),
    (20_000, 12, 0.0, "parity"),
    (20_000, 12, 0.0, "odds"),
    (20_000, 100, 0.0, "parity"),
    (2_000, 2, 0.4, "parity"),
    (20_000, 2, 0.4, "parity"),
    (20_000, 5, 0.4, "parity"),
    (20_000, 12, 0.4, "parity"),
    (100_000, 12, 0.4, "parity"),
]


def drawn(generator: np.random.Generator, shifts: np.ndarray) -> tuple[dict, np.ndarray]:
    x = generator.normal(size=(3, len(shifts))) + shifts
    labels = generator.random(len(shifts)) < expit([1.5, 1.0, -0.5] @ x - 0.7)
    return dict(zip("abc", x, strict=True)), labels.astype(int)


def true_gap(model: Model, shifts: dict[str, float], metric: Metric) -> float:
    """Every group gets the same draws, so that groups which are alike show no sampling error."""
    names, counts = [*model.layout.group_names], []
    for name, shift in shifts.items():
        values, labels = drawn(np.random.default_rng(0), np.full(_FRESH_ROWS, shift))
        groups = np.full(_FRESH_ROWS, names.index(name))
        decisions = model.margins(values, groups) > 0
        counts.append(np.bincount(2 * labels + decisions, minlength=4).reshape(2, 2))
    return float(fairness.gap(np.array(counts, np.float32), metric))


def _run(seed: int, rows: int, count: int, spread: float, metric: Metric) -> dict[str, float]:
    generator, shifts = np.random.default_rng(seed), np.linspace(0, spread, count)
    names, groups = [f"g{index}" for index in range(count)], generator.integers(0, count, rows)
    values, labels = drawn(generator, shifts[groups])
    frame = pd.DataFrame(values).assign(group=np.array(names)[groups], label=labels)
    roles = {"label": "label", "positive": 1, "group": "group", "groups": names}
    training = fairpriv_jax.train(frame, **roles, max_gap=LIMIT, metric=metric, seed=seed)
    gap = true_gap(training.model, dict(zip(names, shifts, strict=True)), metric)
    summary = training.summary
    return {
        "under 0.025": gap < 0.025,
        "within the limit": gap <= LIMIT,
        "too few rows": bool(summary["unsupported_groups"]),
        "met": summary["gap_verdict"] == "met",
        "falsely met": summary["gap_verdict"] == "met" and gap > LIMIT,
    }


def measure() -> Iterator[Row]:
    """The true gap at ε = 1 and a limit of 0.05, and what the findings said: runs out of 20"""
    for rows, count, spread, metric in POPULATIONS:
        runs = pd.DataFrame([_run(seed, rows, count, spread, metric) for seed in SEEDS])
        groups = f"{count} {'that differ' if spread else 'alike'}"
        yield {"rows": f"{rows:,}", "groups": groups, "metric": metric, **runs.sum().map(str)}
