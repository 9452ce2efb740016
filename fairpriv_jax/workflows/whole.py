"""`study`: diagnose, search and train, in one report."""

from dataclasses import dataclass
from typing import Unpack

from fairpriv_jax.data import Roles, Source, load
from fairpriv_jax.report import Answers, Section
from fairpriv_jax.workflows.diagnosis import QUESTION, Diagnosis, Options, run_diagnosis
from fairpriv_jax.workflows.front import Front
from fairpriv_jax.workflows.release import Training, make_recipe, run_training
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import start_run
from fairpriv_jax.workflows.samples import NothingToCompareError
from fairpriv_jax.workflows.search import plan_search, run_search
from fairpriv_jax.workflows.searching.domain import Config

_LIKE_TRAIN = Config(domain={"stage": "thresholds", "level": 0})


@dataclass(frozen=True, repr=False)
class Study(Result):
    TITLE = "Privacy and fairness study"
    FILES = (*Diagnosis.FILES, *Front.FILES, *Training.FILES)

    diagnosis: Diagnosis | None
    front: Front
    training: Training
    omissions: tuple[str, ...]

    def answers(self) -> Answers:
        found = {k: v for part in self._parts() for k, v in part.answers().items()}
        return {QUESTION: self.omissions} | found

    def settings(self) -> dict[str, dict[str, object]]:
        return {k: v for part in self._parts() for k, v in part.settings().items()}

    def sections(self) -> list[Section]:
        return [section for part in self._parts() for section in part.sections()]

    def contents(self) -> dict[str, str]:
        return {name: text for part in self._parts() for name, text in part.contents().items()}

    def _parts(self) -> list[Result]:
        return [part for part in (self.diagnosis, self.front, self.training) if part is not None]


def study(
    data: Source,
    *,
    epsilon: float = 1.0,
    delta: float | None = None,
    max_gap: float = 0.05,
    trials: int = 64,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Study:
    """Runs all three, with the same test rows for the search and the model.

    The model takes nothing from the diagnosis or the search, so its ε is the whole cost of
    releasing it.
    """
    run = start_run(load(data, **roles), epsilon, delta, max_gap, seed)
    planned = plan_search(run, trials, "ehvi", "covered", _LIKE_TRAIN, seed)
    diagnosis, skipped = None, []
    try:
        diagnosis = run_diagnosis(run.keys.diagnose, run.table, Options(seed=seed), stages)
    except NothingToCompareError as error:
        skipped = [f"There is no diagnosis. {error}"]
    front = run_search(run, *planned, stages)
    training = run_training(run, stages, make_recipe(run.budget.limit))
    return Study(run.table, diagnosis, front, training, tuple(skipped))
