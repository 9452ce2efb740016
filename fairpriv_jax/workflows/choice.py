"""`choose`: the most accurate trial within limits on ε and the gap."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax.errors import require
from fairpriv_jax.workflows.searching.journal import Journal

PAPER_CAVEAT = (
    "The paper's ε covers DP-SGD alone. Its scaling and repair read rows without noise, so these "
    "models are NOT private."
)
_NEAREST = 3


@dataclass(frozen=True, repr=False)
class Choice:
    """`trial` is None when nothing meets the limits. `nearest` then holds the closest misses."""

    trial: pd.Series | None
    nearest: pd.DataFrame
    lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.lines)


def choose(search: str | Path | Journal, *, epsilon: float = 1.0, max_gap: float = 0.05) -> Choice:
    """Chooses on validation rows, among the trials that beat a constant classifier there."""
    journal = search if isinstance(search, Journal) else Journal.read(search)
    require(0 < epsilon <= math.inf, f"epsilon must be positive, not {epsilon:g}.")
    require(0 <= max_gap <= 1, f"max_gap must be from 0 to 1, not {max_gap:g}.")
    require(journal.trials, "The search has no finished trial yet; run it again to resume.")
    trials, metric = journal.frame(), journal.options["metric"]
    useful = trials[trials.accuracy > journal.baselines[0] + 1e-6]
    gap = "gap" if metric == "parity" else f"{metric} gap"
    limits = f"ε ≤ {epsilon:g} and a validation {gap} ≤ {max_gap:g}"
    caveats = [PAPER_CAVEAT] * (journal.options["preset"] == "paper")
    if not journal.finished:
        caveats.append(
            f"The search stopped at {len(trials)} of {journal.options['trials']} trials."
        )

    within = useful[(useful.epsilon <= epsilon) & (useful.gap <= max_gap)]
    if len(within):
        trial = within.sort_values(["accuracy", "on_front"]).iloc[-1]
        return Choice(
            trial, trials[:0], [f"The most accurate with {limits} is {_told(trial)}.", *caveats]
        )
    pool = useful if len(useful) else trials
    excess = np.maximum(pool.epsilon / epsilon, (pool.gap + 0.01) / (max_gap + 0.01))
    nearest = pool.assign(excess=excess).sort_values("excess")[:_NEAREST].drop(columns="excess")
    lead = f"NONE with {limits} beats" if len(useful) else "NO trial beats"
    lines = [f"{lead} always predicting the majority class."]
    return Choice(
        None,
        nearest,
        lines + [f"Near it is {_told(row)}." for _, row in nearest.iterrows()] + caveats,
    )


def _told(trial: pd.Series) -> str:
    return (
        f"trial {trial.trial}: ε {math.ceil(trial.epsilon * 1000) / 1000:g}, "
        f"validation accuracy {trial.accuracy:.1%} and gap {trial.gap:.3f}, "
        f"test accuracy {trial.test_accuracy:.1%} and gap {trial.test_gap:.3f}"
    )


def cost_of_choosing(journal: Journal) -> str:
    epsilon, delta = journal.total_cost()
    total = f"{math.ceil(epsilon * 100) / 100:g}" if math.isfinite(epsilon) else "∞"
    return (
        f"The choice among {len(journal.trials)} trials is not covered: their training together "
        f"would cost ε {total} at δ {delta:.2g}, and their validation figures have no noise at all."
    )
