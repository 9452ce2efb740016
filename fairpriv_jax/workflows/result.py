"""What the results of all workflows share: findings, a report, and files in a folder."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import jax
from matplotlib.figure import Figure

import fairpriv_jax
from fairpriv_jax.core import Progress, silent
from fairpriv_jax.data import Table
from fairpriv_jax.data.roles import CROSS
from fairpriv_jax.data.writing import write_text
from fairpriv_jax.errors import require
from fairpriv_jax.report import Answers, Plot, Section, drawn, render, render_brief
from fairpriv_jax.sweeps import is_leader

REPORT = "report.html"

Stages = Callable[[str], Progress]
"""Called with a stage's name as it starts. Returns the callback for that stage's progress."""


def no_stages(name: str) -> Progress:
    return silent


@dataclass(frozen=True, repr=False)
class Result(ABC):
    TITLE: ClassVar[str]
    FILES: ClassVar[tuple[str, ...]]

    table: Table

    @abstractmethod
    def answers(self) -> Answers:
        """The outcome in plain sentences, by question."""

    @abstractmethod
    def settings(self) -> dict[str, dict[str, object]]:
        """What was asked for, by job."""

    @abstractmethod
    def sections(self) -> list[Section]:
        """This result's part of the report."""

    @abstractmethod
    def contents(self) -> dict[str, str]:
        """The text of its `FILES`, by name."""

    def findings(self) -> list[str]:
        """The outcome in plain sentences."""
        return [line for lines in self._all_answers().values() for line in lines]

    def plot(self) -> Figure:
        """The report's plots, as one matplotlib figure."""
        figures = [figure for section in self.sections() for figure in section.figures]
        return drawn([figure for figure in figures if isinstance(figure, Plot)])

    def __repr__(self) -> str:
        return "\n".join(self.findings())

    def _repr_html_(self) -> str:
        return render_brief(self._title(), self._all_answers(), self.sections())

    def _title(self) -> str:
        return f"{self.TITLE}: {self.table.name}"

    def _all_answers(self) -> Answers:
        return {**self.answers(), "How was the table read?": self.table.notes}

    def report(self) -> str:
        """One HTML page that needs no network. It is not private."""
        layout = self.table.layout
        libraries = ("jax", "flax", "optax", "diffrax", "numpyro")
        record = {
            "Data": f"{self.table.name}: {len(self.table.rows):,} rows",
            "Label": f"{layout.label}, positive when {layout.label_values[1]}",
            "Groups": f"{CROSS.join(layout.group_columns)}: {', '.join(layout.group_names)}",
            "Features": ", ".join(column.name for column in layout.columns),
            **{
                f"{job} settings": "; ".join(f"{name}: {value}" for name, value in given.items())
                for job, given in self.settings().items()
            },
            "Versions": f"fairpriv-jax {fairpriv_jax.__version__}, "
            + ", ".join(f"{name} {version(name)}" for name in libraries),
            "Device": f"{jax.device_count()} × {jax.devices()[0].device_kind}",
        }
        return render(self._title(), self._all_answers(), self.sections(), record)

    @classmethod
    def is_stopped(cls, folder: str | Path) -> bool:
        """Whether the folder holds unfinished work of this kind, which can be resumed."""
        return False

    @classmethod
    def check_folder(cls, folder: str | Path, *, overwrite: bool = False) -> None:
        """Refuses a folder that cannot be written, or in which saving would replace a file."""
        for name in (REPORT, *cls.FILES):
            path = Path(folder, name)
            require(
                not path.exists() or (overwrite and path.is_file()),
                f"{path} already exists; choose another --out, or pass --overwrite.",
            )
            nearest = next(parent for parent in path.absolute().parents if parent.exists())
            require(
                nearest.is_dir() and os.access(nearest, os.W_OK),
                f"{nearest} is not a folder that can be written; choose another --out.",
            )

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Writes the result's files and its report. Returns the report's path.

        In a cluster, only the leader writes.
        """
        if not is_leader():
            return Path(folder, REPORT)
        self.check_folder(folder, overwrite=overwrite)
        # The report goes first, since a search's last file marks it as finished.
        for name, text in {REPORT: self.report(), **self.contents()}.items():
            write_text(Path(folder, name), text)
        return Path(folder, REPORT)
