"""`choose`: the most accurate trial within limits on ε and the gap."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax.data import Table
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.pipeline.budget import Budget
from fairpriv_jax.pipeline.release import Plan
from fairpriv_jax.report import on_search
from fairpriv_jax.workflows.options import Limits, TrainOptions
from fairpriv_jax.workflows.search.journal import Journal, fingerprint, learning_of
from fairpriv_jax.workflows.search.trials import trial_plan

_NEAREST = 3
_OF_A_TRIAL = {"group_blind", "repair", "reweigh", "before", "after", "delta", "metric"}
_OF_A_TRIAL |= {"cost_ratio", "accept_share", "monotone"}


@dataclass(frozen=True, repr=False)
class Choice:
    """What `choose` returns.

    Attributes:
        trial: Its row of `trials.csv`, or None when nothing meets the limits.
        nearest: In that case, the closest misses.
        lines: The outcome in plain sentences.
    """

    trial: pd.Series | None
    nearest: pd.DataFrame
    lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.lines)


@takes(Limits)
def choose(search: str | Path, limits: Limits) -> Choice:
    """Chooses on validation rows, among the trials that beat a constant classifier there.

    Args:
        search: The folder that `search` or `study` wrote.

    Returns:
        The most accurate trial within the limits, or else the nearest ones.

    Example:
        >>> front = fairpriv_jax.search("adult", trials=4, out="front")
        >>> print(fairpriv_jax.choose("front", epsilon=1.0, max_gap=0.1))
        The most accurate with ε ≤ 1 and a validation gap ≤ 0.1 is trial ...
    """
    return best_trial(Journal.read(search), limits.epsilon, limits.max_gap)


def best_trial(journal: Journal, epsilon: float, max_gap: float) -> Choice:
    require(0 < epsilon <= math.inf, f"epsilon must be positive, not {epsilon:g}.")
    require(0 <= max_gap <= 1, f"max_gap must be from 0 to 1, not {max_gap:g}.")
    require(journal.trials, "The search has no finished trial yet; run it again to resume.")
    trials, options = journal.frame(), journal.options
    useful = trials[trials.accuracy > journal.baselines[0] + 1e-6]
    within = useful[(useful.epsilon <= epsilon) & (useful.gap <= max_gap)]
    limits = on_search.limits(epsilon, max_gap, options["metric"])
    caveats = on_search.caveats(options, len(trials), finished=journal.finished)
    if len(within):
        trial = within.sort_values(["accuracy", "on_front"]).iloc[-1]
        return Choice(trial, trials[:0], [on_search.best(trial, limits), *caveats])
    pool = useful if len(useful) else trials
    excess = np.maximum(pool.epsilon / epsilon, (pool.gap + 0.01) / (max_gap + 0.01))
    nearest = pool.assign(excess=excess).sort_values("excess")[:_NEAREST].drop(columns="excess")
    return Choice(None, nearest, on_search.misses(nearest, limits, len(useful) > 0) + caveats)


def chosen_trial(table: Table, options: TrainOptions) -> tuple[Plan, int, str]:
    """The plan of the options' `trial`, or of the best one, tightened to the limits that they give.

    Also returns the seed of the search's split, and what the choice has cost.
    """
    require(
        not any(getattr(options, name) for name in _OF_A_TRIAL & options.given)
        and not options.settings(),
        "A trial brings its own δ, metric, stages and settings; leave those options out.",
    )
    journal, trial = Journal.read(str(options.from_search)), options.trial
    searched, last = journal.options, len(journal.trials) - 1
    require(
        searched["preset"] != "paper", "The paper's trials are not private, so none is released."
    )
    require(
        journal.data == fingerprint(table),
        f"The search in {options.from_search} had other data, roles or schema.",
    )
    for name, value in learning_of(options).items():
        require(
            value == searched.get(name),
            f"The search had another {name}: {searched.get(name)}. Give the same one.",
        )
    if trial is None:
        choice = best_trial(journal, options.epsilon, options.max_gap)
        if choice.trial is None:
            raise InputError(" ".join(choice.lines))
        trial = int(choice.trial.trial)
    require(0 <= trial <= last, f"The search has trials 0 to {last}, not {trial}.")
    row = dict(journal.trials[trial].row)
    limits = options.given if options.trial is not None else {"epsilon", "max_gap"}
    epsilon = min(row["target_epsilon"], options.epsilon if "epsilon" in limits else math.inf)
    max_gap = options.max_gap if "max_gap" in limits else row["max_gap"]
    budget = Budget(epsilon, searched["delta"], max_gap, searched["metric"])
    row |= {"target_epsilon": epsilon, "max_gap": min(row["max_gap"], max_gap)}
    cost = on_search.cost_of_choosing(len(journal.trials), *journal.total_cost())
    return trial_plan(options, budget, row), journal.split_seed, on_search.chosen(trial, cost)
