"""`search`: which mixes of privacy, fairness and accuracy can this data give?"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack, get_args

import jax
import numpy as np
import pandas as pd

from fairpriv_jax import pareto
from fairpriv_jax.core import host_generator
from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.data.writing import write_text
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Metric
from fairpriv_jax.sweeps import agree, from_leader, is_leader, lanes_at_once
from fairpriv_jax.workflows.front import Front, reference_point
from fairpriv_jax.workflows.result import REPORT, Stages, no_stages
from fairpriv_jax.workflows.run import Run, hold_out, start_run
from fairpriv_jax.workflows.searching.covered import CoveredTrials
from fairpriv_jax.workflows.searching.domain import Config
from fairpriv_jax.workflows.searching.experiment import Experiment, Task
from fairpriv_jax.workflows.searching.journal import JOURNAL, Journal, fingerprint, outcomes
from fairpriv_jax.workflows.searching.paper import PaperTrials

Preset = Literal["covered", "paper"]

_MOST_TRIALS = 1024  # an exact GP's cost grows with the cube
_REFERENCE_GAP = 0.1


def search(
    data: Source,
    *,
    trials: int | None = None,
    strategy: pareto.Strategy = "ehvi",
    preset: Preset = "covered",
    config: str | Path | None = None,
    epsilon: float = 1.0,
    delta: float | None = None,
    max_gap: float = 0.05,
    metric: Metric | None = None,
    seed: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Front:
    """Maps the front of accuracy, gap and ε up to `epsilon`. The result is not private.

    `max_gap` is the limit for which the findings name the best trial. `config` is a TOML file that
    changes the domain, the metric or the reference point. With `out`, each batch and then the
    results are saved there, and the same call resumes a search that was stopped.
    """
    changes = Config() if config is None else Config.read(config)
    table = load(data, **roles)

    def planned(split_seed: int | None) -> tuple[Run, Experiment, Journal]:
        chosen = metric or changes.metric or "parity"
        run = start_run(table, epsilon, delta, max_gap, seed, metric=chosen, split_seed=split_seed)
        return run, *plan_search(run, trials, strategy, preset, changes, seed)

    if out is None:
        return run_search(*planned(None), stages)

    stopped = Journal.read(out) if Front.is_stopped(out) else None
    require(
        agree(stopped and stopped.to_json()),
        f"The processes find different searches in {out}; give a folder that they all share.",
    )
    run, experiment, journal = planned(stopped.split_seed if stopped else None)
    if stopped and (different := journal.differences(stopped)):
        require(
            overwrite,
            f"{out} holds a stopped search whose {', '.join(different)} differed. Run its own "
            "command to resume it, choose another --out, or pass --overwrite to start again.",
        )
        stopped, (run, experiment, journal) = None, planned(None)
    # Only a search that stopped while saving can have results of its own in the folder.
    results = [Path(out, name) for name in (*Front.FILES, REPORT) if name != JOURNAL]
    saving = stopped and len(stopped.trials) == stopped.options["trials"]
    resuming = bool(stopped) and not any(path.exists() for path in results)
    Front.check_folder(out, overwrite=bool(overwrite or saving or resuming))

    def keep(journal: Journal) -> None:
        if not is_leader():
            return
        write_text(Path(out, JOURNAL), journal.to_json())
        for path in results:  # they would be mistaken for this search's
            path.unlink(missing_ok=True)

    front = run_search(run, experiment, stopped or journal, stages, keep)
    front.save(out, overwrite=True)
    return front


def plan_search(
    run: Run,
    trials: int | None,
    strategy: pareto.Strategy,
    preset: Preset,
    config: Config,
    seed: int | None,
) -> tuple[Experiment, Journal]:
    """Checks everything that can be checked before any training."""
    require(
        strategy in get_args(pareto.Strategy), f"strategy {strategy!r} is not ehvi, random or grid."
    )
    require(preset in get_args(Preset), f"preset {preset!r} is not covered or paper.")
    budget, (rows, validation) = run.budget, hold_out(run.keys.validation_split, run.rows)
    task = Task(run.table.layout, rows, (validation, run.test), budget)
    reference = {
        "gap": min(max(_REFERENCE_GAP, 2 * budget.max_gap), 1.0),
        "epsilon": budget.epsilon,
    }
    experiment: Experiment
    if preset == "paper":
        experiment = PaperTrials.over(task, config.domain)
    else:
        experiment = CoveredTrials.over(
            task, config.domain, config.reference.get("gap", reference["gap"])
        )
        low, high = experiment.domain.ends("target_epsilon")
        reference["epsilon"] = max(budget.epsilon, high, 2 * low)
    count = experiment.trial_count(strategy, trials)
    require(1 <= count <= _MOST_TRIALS, f"trials must be from 1 to {_MOST_TRIALS}, not {count}.")
    options = {
        "trials": count,
        "strategy": strategy,
        "preset": preset,
        "seed": seed,
        **vars(budget),
        "domain": experiment.domain.described(),
        "reference": reference | dict(config.reference),
    }
    baselines = [float(0.5 + abs(part.labels.mean() - 0.5)) for part in task.held_out]
    return experiment, Journal(fingerprint(run.table), options, run.split_seed, baselines)


def run_search(
    run: Run,
    experiment: Experiment,
    journal: Journal,
    stages: Stages,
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

    progress = stages("Searching")
    pareto.carry_on(
        ask_key,
        state,
        train_batch,
        evaluations=count,
        batch_size=_batch_size(experiment, strategy),
        progress=progress,
    )
    return Front(run.table, replace(journal, trials=done, finished=True))


def _batch_size(experiment: Experiment, strategy: pareto.Strategy) -> int:
    """Trials that do not depend on earlier ones can be as many as the machines can run."""
    if strategy == "ehvi":
        return experiment.batch_size
    return int(
        np.clip(from_leader(lanes_at_once()), experiment.batch_size, experiment.widest_batch)
    )
