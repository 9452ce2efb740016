"""What a search found: its front, its report and its files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax import pareto
from fairpriv_jax.data.writing import to_csv
from fairpriv_jax.errors import InputError
from fairpriv_jax.report import Answers, Section, on_search
from fairpriv_jax.workflows.choose import best_trial
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.search.journal import JOURNAL, Journal, outcomes


def reference_point(journal: Journal, *, test: bool = False) -> np.ndarray:
    given = journal.options["reference"]
    return np.array(
        [-given.get("accuracy", journal.baselines[test]), given["gap"], given["epsilon"]]
    )


@dataclass(frozen=True, repr=False)
class Front(Result):
    """What `search` returns. None of it is private.

    Attributes:
        trials: Each trial's settings and figures, as in `trials.csv`.
    """

    TITLE = "Search"
    FILES = ("trials.csv", JOURNAL)

    journal: Journal

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self.journal.frame()

    @property
    def hypervolume(self) -> float:
        """On validation rows."""
        return pareto.hypervolume(outcomes(self.trials), reference_point(self.journal))

    @property
    def test_hypervolume(self) -> float:
        """Of the trials that the validation rows put on the front."""
        chosen = outcomes(self.trials[self.trials.on_front], "test_")
        return pareto.hypervolume(chosen, reference_point(self.journal, test=True))

    def hypervolume_curve(self) -> pd.Series:
        """The validation hypervolume, by the number of trials finished."""
        points, reference = outcomes(self.trials), reference_point(self.journal)
        counts = range(1, len(points) + 1)
        return pd.Series([pareto.hypervolume(points[:n], reference) for n in counts], counts)

    def best(self, *, epsilon: float, max_gap: float) -> pd.Series | None:
        """The trial within the limits that is most accurate on the validation rows, if any."""
        return best_trial(self.journal, epsilon, max_gap).trial

    @classmethod
    def is_stopped(cls, folder: str | Path) -> bool:
        try:
            return not Journal.read(folder).finished
        except InputError:
            return False

    def answers(self) -> Answers:
        options = self.journal.options
        choice = best_trial(self.journal, options["epsilon"], options["max_gap"])
        return on_search.answers(self.trials, choice.lines)

    def settings(self) -> dict[str, dict[str, object]]:
        options = self.journal.options
        return {"Search": {k: v for k, v in options.items() if not isinstance(v, dict)}}

    def sections(self) -> list[Section]:
        journal = self.journal
        return on_search.sections(
            self.trials,
            journal.options,
            reference=(reference_point(journal) * [-1, 1, 1]).tolist(),
            baseline=journal.baselines[0],
            curve=self.hypervolume_curve(),
            test_hypervolume=self.test_hypervolume,
            cost=on_search.cost_of_choosing(len(journal.trials), *journal.total_cost()),
        )

    def contents(self) -> dict[str, str]:
        return dict(zip(self.FILES, [to_csv(self.trials), self.journal.to_json()], strict=True))
