"""Raw rows as arrays, and the public facts about their table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

LabelValue = str | int | float | bool


@dataclass(frozen=True)
class Numeric:
    """A column of numbers, encoded as piecewise linear between `knots` and flat beyond them."""

    name: str
    knots: tuple[float, ...] | None = None  # None until they are estimated


@dataclass(frozen=True)
class Categorical:
    """A column of names. A missing value and an unlisted one share a feature."""

    name: str
    categories: tuple[str, ...] | None = None  # None until they are estimated


Column = Numeric | Categorical


@dataclass(frozen=True)
class Layout:
    """What is taken as public about a table."""

    label: str
    label_values: tuple[LabelValue, LabelValue]  # negative, then positive
    group: str | tuple[str, ...]  # several columns are crossed
    group_names: tuple[str, ...]
    columns: tuple[Column, ...]
    decimal: Literal[".", ","] | None = None  # the mark, if the user named it

    @property
    def group_columns(self) -> tuple[str, ...]:
        return (self.group,) if isinstance(self.group, str) else self.group


@dataclass(frozen=True)
class Coded:
    """A categorical column's values: indices into the sorted `names`, and −1 where missing."""

    codes: np.ndarray
    names: tuple[str, ...]

    def __getitem__(self, rows: np.ndarray | slice) -> "Coded":
        return Coded(self.codes[rows], self.names)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def recoded(self, names: tuple[str, ...]) -> np.ndarray:
        """Indices into `names`, in another letter case if need be, and −1 for any other value."""
        places = {name.casefold(): place for place, name in enumerate(names)}
        exact = {name: place for place, name in enumerate(names)}
        found = [exact.get(name, places.get(name.casefold(), -1)) for name in self.names]
        return np.array([*found, -1], np.int32)[self.codes]

    def folded(self) -> "Coded":
        """In lower case, so that a row's name does not depend on how other rows spell it."""
        names = tuple(sorted({name.casefold() for name in self.names}))
        return Coded(self.recoded(names), names)


Values = Mapping[str, np.ndarray | Coded]
"""Each feature column's values by name. Numbers are float64, and NaN where missing."""


@dataclass(frozen=True)
class Rows:
    values: Values
    labels: np.ndarray
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        values = {name: column[rows] for name, column in self.values.items()}
        return Rows(values, self.labels[rows], self.groups[rows])
