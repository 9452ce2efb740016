"""`search`: which mixes of privacy, fairness and accuracy can this data give?"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import jax
import numpy as np
import pandas as pd

from fairpriv_jax import pareto
from fairpriv_jax.choices import Strategy
from fairpriv_jax.core import host_generator
from fairpriv_jax.data import Table
from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import Source
from fairpriv_jax.errors import require
from fairpriv_jax.folders import holding
from fairpriv_jax.keywords import takes
from fairpriv_jax.pipeline.budget import Budget
from fairpriv_jax.pipeline.ledger import default_delta
from fairpriv_jax.pipeline.people import count_people
from fairpriv_jax.progress import Display
from fairpriv_jax.sweeps import agree, from_leader, is_leader, runs_at_once
from fairpriv_jax.workflows.cluster import held_by_leader
from fairpriv_jax.workflows.options import Preset, SearchOptions
from fairpriv_jax.workflows.result import REPORT
from fairpriv_jax.workflows.run import Run, hold_out, majority_accuracy, start_run
from fairpriv_jax.workflows.search.domain import Config
from fairpriv_jax.workflows.search.experiment import Experiment, Task
from fairpriv_jax.workflows.search.journal import (
    JOURNAL,
    Journal,
    fingerprint,
    learning_of,
    outcomes,
)
from fairpriv_jax.workflows.search.outcome import Front, reference_point
from fairpriv_jax.workflows.search.preset import PaperTrials
from fairpriv_jax.workflows.search.trials import CoveredTrials

_MOST_TRIALS = 1024  # an exact GP's cost grows with the cube
_REFERENCE_GAP = 0.1


@takes(SearchOptions)
def search(data: Source, options: SearchOptions) -> Front:
    """Maps the front of accuracy, gap and ε, up to `epsilon`. The result is not private.

    The findings name the best trial within `max_gap`. A training setting that you give is fixed.

    Args:
        data: A table, as for `data.load`, or its result.

    Returns:
        The trials, with `hypervolume`, `best(epsilon=, max_gap=)`, `findings()` and `plot()`.

    Example:
        >>> front = fairpriv_jax.search("adult", trials=4)
        >>> len(front.trials)
        4
    """
    out, overwrite = options.out, options.overwrite
    config = Config() if options.config is None else Config.read(options.config)
    if config.metric and "metric" not in options.given:
        options = replace(options, metric=config.metric)

    def planned(table: Table, split_seed: int | None) -> tuple[Run, Experiment, Journal]:
        run = start_run(table, options.seed, split_seed=split_seed)
        return run, *plan_search(run, options, config)

    if out is None:
        return run_search(*planned(load_table(data, options), None), options.progress)

    with held_by_leader(holding(out)) as folder:
        saved = Journal.read(folder.path) if Path(folder, JOURNAL).exists() else None
        stopped = saved if saved and not saved.finished else None
        require(
            agree(stopped and stopped.to_json()),
            f"The processes find different searches in {out}; give a folder that they all share.",
        )
        table = load_table(data, options)
        run, experiment, journal = planned(table, stopped.split_seed if stopped else None)
        if stopped and (different := journal.differences(stopped)):
            require(
                overwrite,
                f"{out} holds a stopped search whose {', '.join(different)} differed. Run its own "
                "command to resume it, choose another --out, or pass --overwrite to start again.",
            )
            stopped, (run, experiment, journal) = None, planned(table, None)
        owned = REPORT, *Front.FILES
        present = [name for name in owned if Path(folder, name).exists()]
        resuming = stopped is not None and present == [JOURNAL]
        Front.check_folder(folder, overwrite=overwrite or resuming)

        def keep(journal: Journal) -> None:
            """Earlier results go, since they would be mistaken for this search's."""
            if is_leader():
                folder.replace({JOURNAL: journal.to_json()}, owned=owned)

        front = run_search(run, experiment, stopped or journal, options.progress, keep)
        front.save(folder, overwrite=True)
    return front


def plan_search(run: Run, options: SearchOptions, config: Config) -> tuple[Experiment, Journal]:
    """Checks everything that can be checked before any training."""
    strategy, preset = options.strategy, options.preset
    require(strategy in get_args(Strategy), f"strategy {strategy!r} is not ehvi, random or grid.")
    require(preset in get_args(Preset), f"preset {preset!r} is not covered or paper.")
    people = count_people(run.table.rows.people, run.training.rows)
    delta = default_delta(people) if options.delta is None else options.delta
    budget = Budget(options.epsilon, delta, options.max_gap, options.metric)
    budget.check_delta(people)
    training, validation = hold_out(run.keys.validation_split, run.training)
    people = count_people(run.table.rows.people, training.rows)
    task = Task(options, budget, training, (validation, run.test), people, delta)
    reference = {
        "gap": min(max(_REFERENCE_GAP, 2 * budget.max_gap), 1.0),
        "epsilon": budget.epsilon,
    }
    experiment: Experiment
    if preset == "paper":
        experiment = PaperTrials.over(task, config.domain)
    else:
        gap = config.reference.get("gap", reference["gap"])
        experiment = CoveredTrials.over(run.keys.layout, task, config.domain, gap)
        low, high = experiment.domain.ends("target_epsilon")
        reference["epsilon"] = max(budget.epsilon, high, 2 * low)
    count = experiment.trial_count(strategy, options.trials)
    require(1 <= count <= _MOST_TRIALS, f"trials must be from 1 to {_MOST_TRIALS}, not {count}.")
    recorded = {
        "trials": count,
        "strategy": strategy,
        "preset": preset,
        "seed": options.seed,
        **vars(budget),
        **{name: value for name, value in learning_of(options).items() if value is not None},
        "domain": experiment.domain.described(),
        "reference": reference | dict(config.reference),
    }
    baselines = [majority_accuracy(training, part) for part in task.held_out]
    return experiment, Journal(fingerprint(run.table), recorded, run.split_seed, baselines)


def run_search(
    run: Run,
    experiment: Experiment,
    journal: Journal,
    display: Display,
    keep: Callable[[Journal], None] = lambda journal: None,
) -> Front:
    """Carries on from the journal's trials, and passes it to `keep` after each batch."""
    count, strategy, done = (
        journal.options["trials"],
        journal.options["strategy"],
        list(journal.trials),
    )
    design_key, start_key, ask_key = jax.random.split(run.keys.proposals, 3)
    state = pareto.start(
        start_key,
        experiment.domain.space,
        reference=reference_point(journal),
        evaluations=count,
        **{"strategy": strategy, **experiment.options(host_generator(design_key), strategy, count)},
    )
    if done:
        state = pareto.tell(state, [trial.inputs for trial in done], outcomes(journal.frame()))

    keys = jax.random.split(run.keys.search, _MOST_TRIALS)

    def train_batch(inputs: np.ndarray) -> np.ndarray:
        # Unlike machines may round their proposals differently.
        batch = experiment.run(keys[len(done) : len(done) + len(inputs)], from_leader(inputs))
        done.extend(batch)
        keep(replace(journal, trials=done))
        return outcomes(pd.DataFrame([trial.row for trial in batch]))

    progress = display("Searching")
    pareto.carry_on(
        ask_key,
        state,
        train_batch,
        evaluations=count,
        batch_size=_batch_size(experiment, strategy),
        progress=progress,
    )
    return Front(run.table, replace(journal, trials=done, finished=True))


def _batch_size(experiment: Experiment, strategy: Strategy) -> int:
    """Trials that do not depend on earlier ones can be as many as the machines can run."""
    if strategy == "ehvi":
        return experiment.batch_size
    return int(np.clip(from_leader(runs_at_once()), experiment.batch_size, experiment.widest_batch))
