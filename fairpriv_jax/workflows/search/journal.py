"""A search's record on disk, from which it resumes and from which a trial is released."""

import hashlib
import json
import math
import re
import textwrap
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairpriv_jax import pareto
from fairpriv_jax.data import Table
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.model import Coded
from fairpriv_jax.privacy import Mechanism, account
from fairpriv_jax.workflows.options import LearningOptions
from fairpriv_jax.workflows.search.journal_format import FORMAT, VERSION, checked_content

JOURNAL = "search.json"
FIGURES = ["accuracy", "gap", "test_accuracy", "test_gap"]


@dataclass(frozen=True)
class Trial:
    inputs: list[float]  # as the optimiser sees them
    row: dict[str, Any]  # of `trials.csv`; an undefined gap is None
    mechanisms: list[list[float]]  # each release's noise multiplier, sample rate and steps
    extra_delta: float = 0.0  # spent outside those
    extra_epsilon: float = 0.0


@dataclass(frozen=True)
class Journal:
    """`split_seed` fixes the held-out rows and the proposals. It has no part in any noise."""

    data: str
    options: dict[str, Any]
    split_seed: int
    baselines: list[float]  # the majority class's accuracy on validation and test rows
    trials: list[Trial] = field(default_factory=list)
    finished: bool = False

    def to_json(self) -> str:
        return json.dumps(
            {"format": FORMAT, "version": VERSION, **asdict(self)},
            allow_nan=False,
            default=np.generic.item,
        )

    @classmethod
    def read(cls, folder: str | Path) -> "Journal":
        path = Path(folder, JOURNAL)
        require(
            path.is_file(), f"There is no search in {folder}; give the folder that search wrote."
        )
        try:
            content = checked_content(path.read_bytes())
            trials = [Trial(**trial) for trial in content["trials"]]
            return replace(cls(**content), trials=trials)
        except InputError as error:
            raise InputError(f"{path} {error}") from error
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{path} is damaged ({textwrap.shorten(str(error), 200)}). Restore it from a copy, "
                "or delete it and search again."
            ) from error

    def differences(self, other: "Journal") -> list[str]:
        """What the two searches do not share."""
        names = self.options | other.options
        changed = [name for name in names if other.options.get(name) != self.options.get(name)]
        return ["data"] if self.data != other.data else changed

    def frame(self) -> pd.DataFrame:
        frame = pd.DataFrame([trial.row for trial in self.trials]).astype(
            dict.fromkeys(FIGURES, float)
        )
        frame.insert(0, "trial", frame.index)
        on_front = pareto.is_non_dominated(outcomes(frame))
        frame.insert(frame.columns.get_loc("test_accuracy"), "on_front", on_front)
        return frame

    def total_cost(self) -> tuple[float, float]:
        """The (ε, δ) of all trials' noisy releases together."""
        delta = self.options["delta"]
        mechanisms = [
            Mechanism(s, q, int(n)) for trial in self.trials for s, q, n in trial.mechanisms
        ]
        epsilon = account(mechanisms, delta=delta) + sum(t.extra_epsilon for t in self.trials)
        return epsilon, delta + math.fsum(trial.extra_delta for trial in self.trials)


def outcomes(trials: pd.DataFrame, prefix: str = "") -> np.ndarray:
    """The three objectives, each to be minimised."""
    columns = [f"{prefix}accuracy", f"{prefix}gap", "epsilon"]
    return trials[columns].to_numpy(float) * [-1, 1, 1]


def fingerprint(table: Table) -> str:
    """Changes with any value, role or schema entry that training reads."""
    rows, digest = table.rows, hashlib.sha256(json.dumps(asdict(table.layout)).encode())
    people = [] if rows.people is None else [rows.people, np.array(table.declared.max_rows)]
    for column in rows.labels, rows.groups, *rows.values.values(), *people:
        if isinstance(column, Coded):
            digest.update(json.dumps(column.names).encode())
        digest.update(
            np.asarray(column.codes if isinstance(column, Coded) else column, "<f8").tobytes()
        )
    return digest.hexdigest()


def learning_of(options: LearningOptions) -> dict[str, Any]:
    """What a journal records of the learner. An optimiser has no description, only a presence."""
    model = re.sub(r" at 0x\w+|\s+# attributes", "", repr(options.model))
    return {
        "model": None if options.model is None else " ".join(model.split()),
        "optimizer": None if options.optimizer is None else "the user's",
        "learning_rate": options.learning_rate,
    }
