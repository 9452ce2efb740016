"""`study`: diagnose, search and train, in one report."""

from dataclasses import dataclass

from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import Source
from fairpriv_jax.keywords import takes
from fairpriv_jax.report import Answers, Section, on_diagnosis
from fairpriv_jax.workflows.diagnose import Diagnosis, run_diagnosis
from fairpriv_jax.workflows.options import (
    DiagnoseOptions,
    SearchOptions,
    StudyOptions,
    TrainOptions,
)
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.run import start_run
from fairpriv_jax.workflows.samples import NothingToCompareError
from fairpriv_jax.workflows.search.command import plan_search, run_search
from fairpriv_jax.workflows.search.domain import Config
from fairpriv_jax.workflows.search.outcome import Front
from fairpriv_jax.workflows.train import TrainedModel, make_plan, run_training

_LIKE_TRAIN = Config(domain={"stage": "thresholds", "level": 0})


@dataclass(frozen=True, repr=False)
class Study(Result):
    """What `study` returns.

    Attributes:
        diagnosis: `diagnose`'s result, or None if the table has nothing to diagnose.
        front: `search`'s result.
        training: `train`'s result.
    """

    TITLE = "Privacy and fairness study"
    FILES = (*Diagnosis.FILES, *Front.FILES, *TrainedModel.FILES)

    diagnosis: Diagnosis | None
    front: Front
    training: TrainedModel
    omissions: tuple[str, ...]

    def answers(self) -> Answers:
        found = {k: v for part in self._parts() for k, v in part.answers().items()}
        return {on_diagnosis.QUESTION: self.omissions} | found

    def settings(self) -> dict[str, dict[str, object]]:
        return {k: v for part in self._parts() for k, v in part.settings().items()}

    def sections(self) -> list[Section]:
        return [section for part in self._parts() for section in part.sections()]

    def contents(self) -> dict[str, str]:
        return {name: text for part in self._parts() for name, text in part.contents().items()}

    def _parts(self) -> list[Result]:
        return [part for part in (self.diagnosis, self.front, self.training) if part is not None]


@takes(StudyOptions)
def study(data: Source, options: StudyOptions) -> Study:
    """Diagnoses, searches and trains, with the same test rows for the search and the model.

    The model takes nothing from the diagnosis or the search, so its ε is the whole cost of
    releasing it.

    Args:
        data: A table, as for `data.load`, or its result.

    Returns:
        The three results, with one report.

    Example:
        >>> fairpriv_jax.study("adult").save("study")  # doctest: +SKIP
        PosixPath('study/report.html')
    """
    shared = {name: getattr(options, name) for name in ("epsilon", "delta", "max_gap", "seed")}
    plan = make_plan(TrainOptions(**shared))
    run = start_run(load_table(data, options), options.seed)
    planned = plan_search(run, SearchOptions(**shared, trials=options.trials), _LIKE_TRAIN)
    diagnosis, skipped = None, []
    try:
        diagnosing = DiagnoseOptions(seed=options.seed, progress=options.progress)
        diagnosis = run_diagnosis(run.keys.diagnose, run.table, diagnosing)
    except NothingToCompareError as error:
        skipped = [on_diagnosis.skipped(error)]
    front = run_search(run, *planned, options.progress)
    return Study(
        run.table, diagnosis, front, run_training(run, plan, options.progress, {}), tuple(skipped)
    )
