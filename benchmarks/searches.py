"""The hypervolume of `search`: by default, on the paper's preset, and beside other optimisers."""

from collections.abc import Iterator

import jax
import numpy as np
import pandas as pd

import fairpriv_jax
from benchmarks.optimisers import OPTIMISERS
from benchmarks.timing import Row
from fairpriv_jax import data, pareto
from fairpriv_jax.pareto.space import from_unit
from fairpriv_jax.workflows.options import SearchOptions
from fairpriv_jax.workflows.run import start_run
from fairpriv_jax.workflows.search.command import plan_search
from fairpriv_jax.workflows.search.domain import Config
from fairpriv_jax.workflows.search.journal import outcomes
from fairpriv_jax.workflows.search.outcome import reference_point

SEEDS = range(3)
_NO_CHOICES = Config(domain={"stage": "thresholds", "level": 0})  # BoTorch's defaults take none


def paper_trials_needed(seed: int, most: int = 60) -> Row:
    """Guided trials until the validation hypervolume of the paper's 300 random ones is reached."""
    random, guided = (
        fairpriv_jax.search("adult", preset="paper", strategy=strategy, trials=count, seed=seed)
        for strategy, count in (("random", 300), ("ehvi", most))
    )
    reached = guided.hypervolume_curve() >= random.hypervolume
    needed = reached.idxmax() if reached.any() else f"over {most}"
    return {
        "300 random": random.hypervolume,
        f"{most} guided": guided.hypervolume,
        "needed": needed,
    }


def pipeline_hypervolume(optimiser: str, seed: int, evaluations: int = 40) -> float:
    """Each optimiser gets `train`'s pipeline on Adult as a black box: no guesses, no known ε."""
    run = start_run(data.load("adult"), seed)
    options = SearchOptions(trials=evaluations, strategy="random", seed=seed)
    experiment, journal = plan_search(run, options, _NO_CHOICES)
    space, reference, seen = experiment.domain.space, reference_point(journal), []

    def objective(units: np.ndarray) -> np.ndarray:
        keys = jax.random.split(jax.random.fold_in(run.keys.search, len(seen)), len(units))
        trials = experiment.run(keys, from_unit(space, units))
        seen.append(outcomes(pd.DataFrame([trial.row for trial in trials])))
        return seen[-1]

    OPTIMISERS[optimiser](objective, len(space), reference, evaluations, seed)
    return pareto.hypervolume(np.vstack(seen), reference)


def measure() -> Iterator[Row]:
    """Searches on Adult, for three seeds"""
    for seed in SEEDS:
        yield {
            "seed": seed,
            "default, on test rows": fairpriv_jax.search("adult", seed=seed).test_hypervolume,
            **paper_trials_needed(seed),
            **{name: pipeline_hypervolume(name, seed) for name in OPTIMISERS},
        }
