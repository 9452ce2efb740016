"""Turns a trial of a saved search into what `train` needs."""

import math
from dataclasses import dataclass
from pathlib import Path

from fairpriv_jax.data import Table
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import Budget, Recipe, Settings
from fairpriv_jax.workflows.choice import choose, cost_of_choosing
from fairpriv_jax.workflows.searching.covered import pipeline_for
from fairpriv_jax.workflows.searching.journal import Journal, fingerprint


@dataclass(frozen=True)
class Chosen:
    budget: Budget
    settings: Settings
    recipe: Recipe
    split_seed: int
    caveat: str


def chosen_trial(
    folder: str | Path, table: Table, trial: int | None, limits: dict[str, float]
) -> Chosen:
    """That `trial`, or the best within `limits`. Its ε and gap are tightened to those."""
    journal = Journal.read(folder)
    options, last = journal.options, len(journal.trials) - 1
    require(
        options["preset"] != "paper", "The paper's trials are not private, so none is released."
    )
    require(
        journal.data == fingerprint(table),
        f"The search in {folder} had other data, roles or schema.",
    )
    require(all(v >= 0 for v in limits.values()), f"The limits must be 0 or more, not {limits}.")
    if trial is None:
        limits = {"epsilon": 1.0, "max_gap": 0.05} | limits
        choice = choose(journal, **limits)
        if choice.trial is None:
            raise InputError(" ".join(choice.lines))
        trial = int(choice.trial.trial)
    require(0 <= trial <= last, f"The search has trials 0 to {last}, not {trial}.")
    row = journal.trials[trial].row
    epsilon = min(row["target_epsilon"], limits.get("epsilon", math.inf))
    max_gap = limits.get("max_gap", row["max_gap"])
    tightened = row | {"target_epsilon": epsilon, "max_gap": min(row["max_gap"], max_gap)}
    return Chosen(
        Budget(epsilon, options["delta"], max_gap, options["metric"]),
        *pipeline_for(tightened, options["metric"]),
        journal.split_seed,
        f"The settings are those of trial {trial} of a search. {cost_of_choosing(journal)}",
    )
