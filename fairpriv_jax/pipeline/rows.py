"""A table as the pipeline sees it: what is public about it, and its private rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fairpriv_jax.model import Column, LabelValue, Layout, Mark, Values


@dataclass(frozen=True)
class Undeclared:
    """A column of the header whose kind is to be found. A `chosen` one is used in any case."""

    name: str
    chosen: bool = False


@dataclass(frozen=True)
class Declared:
    """What the user typed, and the table's header. None stands for what they did not give."""

    label: str
    label_values: tuple[LabelValue | None, LabelValue | None]
    group: str | tuple[str, ...]
    group_names: tuple[str, ...] | None
    columns: tuple[Column | Undeclared, ...]
    decimal: Mark | None = None
    person: str | None = None
    max_rows: int = 1  # for each person


@dataclass(frozen=True)
class Rows:
    """Without `people`, an index for each row, every row is a person."""

    values: Values
    labels: np.ndarray
    groups: np.ndarray
    people: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        values = {name: column[rows] for name, column in self.values.items()}
        people = None if self.people is None else self.people[rows]
        return Rows(values, self.labels[rows], self.groups[rows], people)


class PrivateTable(Protocol):
    """Only `declared` is public. Each method reads a row's cells without regard to other rows."""

    @property
    def declared(self) -> Declared: ...

    @property
    def layout(self) -> Layout:
        """As found without noise."""

    @property
    def rows(self) -> Rows:
        """Under that layout."""

    def spellings(self, rows: np.ndarray) -> list[dict[str, int]]:
        """The count of each way to write the negative label in JSON, and then the positive one."""

    def tally(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The counts of a `kinds.Tally` of an undeclared column."""

    def mark_support(self, columns: Sequence[Column], rows: np.ndarray) -> int | None:
        """The rows that show the decimal mark in these columns, or None if no cell needs it."""

    def values(self, columns: Sequence[Column], rows: np.ndarray) -> Values:
        """Each column, read as its kind."""
