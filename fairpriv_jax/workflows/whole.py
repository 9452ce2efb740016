"""`study`: diagnose, search and train, in one report."""

from dataclasses import dataclass
from typing import Unpack

from fairpriv_jax import pipeline
from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.report import Section
from fairpriv_jax.workflows.diagnosis import NOISE_VARIANCES, Diagnosis, run_diagnosis
from fairpriv_jax.workflows.front import TRIALS, Front, check_trials, run_search
from fairpriv_jax.workflows.release import Training, run_training
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.splits import hold_out, run_keys


@dataclass(frozen=True, repr=False)
class Study(Result):
    TITLE = "Privacy and fairness study"
    FILES = (*Diagnosis.FILES, *Front.FILES, *Training.FILES)

    diagnosis: Diagnosis
    front: Front
    training: Training

    def findings(self) -> list[str]:
        return [line for part in self._parts() for line in part.findings()]

    def sections(self) -> list[Section]:
        return [section for part in self._parts() for section in part.sections()]

    def contents(self) -> list[str]:
        return [text for part in self._parts() for text in part.contents()]

    def _parts(self) -> tuple[Result, ...]:
        return self.diagnosis, self.front, self.training


def study(
    data: Source,
    *,
    epsilon: float = 1.0,
    delta: float | None = None,
    max_gap: float = 0.05,
    trials: int = TRIALS,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Study:
    """Runs all three, with the same test rows for the search and the model.

    The model takes nothing from the diagnosis or the search, so its ε is the whole cost of
    releasing it.
    """
    table = load(data, **roles)
    keys = run_keys(seed)
    rows, test = hold_out(keys.test_split, table.rows)
    budget = pipeline.make_budget(epsilon=epsilon, delta=delta, max_gap=max_gap, rows=len(rows))
    check_trials(trials)
    return Study(
        table,
        run_diagnosis(keys.diagnose, table, None, NOISE_VARIANCES, stages),
        run_search(keys.search, table, rows, test, budget, trials, "ehvi", stages),
        run_training(keys, table, rows, test, budget, stages),
    )
