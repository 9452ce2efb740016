"""What a search found: its front, its report and its files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax import pareto
from fairpriv_jax.data.writing import to_csv
from fairpriv_jax.errors import InputError
from fairpriv_jax.report import Answers, Cloud, Listing, Plot, Section, plots
from fairpriv_jax.workflows.assessment import GAP_MEANINGS
from fairpriv_jax.workflows.choice import PAPER_CAVEAT, choose, cost_of_choosing
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.searching.journal import FIGURES, JOURNAL, Journal, outcomes


def reference_point(journal: Journal, *, test: bool = False) -> np.ndarray:
    given = journal.options["reference"]
    return np.array(
        [-given.get("accuracy", journal.baselines[test]), given["gap"], given["epsilon"]]
    )


@dataclass(frozen=True, repr=False)
class Front(Result):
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
        return choose(self.journal, epsilon=epsilon, max_gap=max_gap).trial

    @classmethod
    def is_stopped(cls, folder: str | Path) -> bool:
        try:
            return not Journal.read(folder).finished
        except InputError:
            return False

    def answers(self) -> Answers:
        options = self.journal.options
        lines = ["There is no front, since the validation rows give no two rates to compare."]
        if self.trials.gap.notna().any():
            lines = [
                f"Of {len(self.trials)} trials, the front has {self.trials.on_front.sum()}: "
                "those that no other beats in privacy, fairness and accuracy at once. A smaller ε "
                "is more private, and a smaller gap between groups is fairer.",
                *choose(self.journal, epsilon=options["epsilon"], max_gap=options["max_gap"]).lines,
            ]
        return {"Which mixes of privacy, fairness and accuracy can you have?": lines}

    def settings(self) -> dict[str, dict[str, object]]:
        options = self.journal.options
        return {"Search": {k: v for k, v in options.items() if not isinstance(v, dict)}}

    def sections(self) -> list[Section]:
        options, trials = self.journal.options, self.trials
        accuracy, gap, epsilon = reference_point(self.journal) * [-1, 1, 1]
        notes = [
            f"The {options['strategy']} strategy chose each trial's settings. A trial is on the "
            "front when no other is as good in accuracy, gap and ε, and better in one. Validation "
            "rows decide that; test rows are only reported. "
            f"The gap is {GAP_MEANINGS[options['metric']]}.",
            f"Hypervolume is what the front dominates, from accuracy {accuracy:.1%}, gap {gap:g} "
            f"and ε {epsilon:g}. It is {self.hypervolume:.5f} on validation rows and "
            f"{self.test_hypervolume:.5f} on test rows. "
            f"The majority class scores {self.journal.baselines[0]:.1%}.",
            PAPER_CAVEAT + " The ε shown is the true one for DP-SGD, a little above the paper's."
            if options["preset"] == "paper"
            else "A trial's ε covers all of its stages.",
            f"That ε, at δ {options['delta']:g}, is what one trial alone costs. "
            + cost_of_choosing(self.journal),
        ]
        figures: list[Plot | Cloud] = [
            Plot(
                plots.trade_offs,
                (trials, self.journal.baselines[0]),
                3.4,
                "The front, from three sides.",
            ),
            Cloud(trials, "Drag to turn. Point at a trial for its settings."),
            Plot(
                plots.search_progress,
                (self.hypervolume_curve(),),
                2.8,
                "The search's progress. A flat end suggests that more trials would add little.",
            ),
        ]
        domain = pd.DataFrame(options["domain"].items(), columns=["setting", "values"])
        shown = trials[["trial", "epsilon", *FIGURES, "on_front", *domain.setting]]
        shown = shown.sort_values("accuracy", ascending=False)
        return [
            Section(
                "What can you have?",
                notes,
                figures,
                [
                    Listing("Trials, most accurate first", shown, is_trials=True),
                    Listing("Domain", domain, is_folded=True),
                ],
            )
        ]

    def contents(self) -> dict[str, str]:
        return dict(zip(self.FILES, [to_csv(self.trials), self.journal.to_json()], strict=True))
