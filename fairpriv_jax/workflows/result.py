"""What the results of all workflows share: findings, a report, and files in a folder."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import ClassVar

import jax
from matplotlib.figure import Figure

import fairpriv_jax
from fairpriv_jax.data import Table
from fairpriv_jax.data.roles import CROSS
from fairpriv_jax.errors import require
from fairpriv_jax.files import real_path
from fairpriv_jax.folders import holding, require_writable
from fairpriv_jax.report import Answers, Plot, Section, drawn, render, render_brief
from fairpriv_jax.sweeps import is_leader

REPORT = "report.html"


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
    def check_folder(cls, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Refuses a folder that cannot be written, or in which saving would replace a file."""
        for name in (REPORT, *cls.FILES):
            path, shown = real_path(folder) / name, Path(folder, name)
            require(not path.is_dir(), f"{shown} is a folder; choose another --out.")
            require(
                overwrite or not os.path.lexists(path),
                f"{shown} already exists; choose another --out, or pass --overwrite.",
            )
            require_writable(path.parent)

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Writes the result's files and its report, all or none. Returns the report's path.

        A folder that another run holds is refused. In a cluster, only the leader writes.
        """
        if is_leader():
            with holding(folder) as held:
                self.check_folder(held, overwrite=overwrite)
                texts = {REPORT: self.report(), **self.contents()}
                held.replace(texts, owned=(REPORT, *self.FILES))
        return Path(folder, REPORT)
