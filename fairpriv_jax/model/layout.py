"""What a model knows about its table, and the raw values that it reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fairpriv_jax.model.checks import intact, numbers, rising, texts

LabelValue = str | int | float | bool
Mark = Literal[".", ","]


@dataclass(frozen=True)
class Numeric:
    """A column of numbers, encoded as piecewise linear between `knots` and flat beyond them."""

    name: str
    knots: tuple[float, ...] | None = None  # None until they are estimated


@dataclass(frozen=True)
class Categorical:
    """A column of names. A missing value and an unlisted one share a cell."""

    name: str
    categories: tuple[str, ...] | None = None  # None until they are estimated


Column = Numeric | Categorical


@dataclass(frozen=True)
class Layout:
    """A row's group is an index into `group_names`. The next index stands for all other groups."""

    label: str
    label_values: tuple[LabelValue, LabelValue]  # negative, then positive
    group: str | tuple[str, ...]  # several columns are crossed
    group_names: tuple[str, ...]
    columns: tuple[Column, ...]
    decimal: Mark | None = None  # the mark, if the user named it

    @property
    def group_columns(self) -> tuple[str, ...]:
        return (self.group,) if isinstance(self.group, str) else self.group

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Layout":
        label, values, group = saved["label"], saved["label_values"], saved["group"]
        columns = tuple(map(_saved_column, saved["columns"]))
        texts([column.name for column in columns], "the columns")
        intact(isinstance(label, str), "the label must be a name")
        intact(
            isinstance(values, list)
            and all(isinstance(value, LabelValue) for value in values)
            and len(set(values)) == len(values) == 2,
            "the label must have two values",
        )
        intact(group, "it has no group column")
        intact(saved.get("decimal") in (None, ".", ","), "the decimal mark must be . or ,")
        return cls(
            label,
            tuple(values),
            group if isinstance(group, str) else texts(group, "the group's columns"),
            texts(saved["group_names"], "the groups"),
            columns,
            saved.get("decimal"),
        )


def _saved_column(saved: dict[str, Any]) -> Column:
    if "knots" in saved:
        knots = rising(numbers(saved["knots"], (None,), "knots", np.float64))
        return Numeric(saved["name"], tuple(knots.tolist()))
    return Categorical(saved["name"], texts(saved["categories"], "categories"))


@dataclass(frozen=True)
class Coded:
    """A categorical column's values: indices into the sorted `names`, and −1 where missing."""

    codes: np.ndarray
    names: tuple[str, ...]

    def __getitem__(self, rows: np.ndarray | slice) -> "Coded":
        return Coded(self.codes[rows], self.names)

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]

    def recoded(self, names: tuple[str, ...], other: int = -1) -> np.ndarray:
        """Indices into `names`, in another letter case if need be, and `other` for the rest."""
        places = {name.casefold(): place for place, name in enumerate(names)}
        exact = {name: place for place, name in enumerate(names)}
        found = [exact.get(name, places.get(name.casefold(), other)) for name in self.names]
        return np.array([*found, other], np.int32)[self.codes]

    def folded(self) -> "Coded":
        """In lower case, so that a row's name does not depend on how other rows spell it."""
        names = tuple(sorted({name.casefold() for name in self.names}))
        return Coded(self.recoded(names), names)


Values = Mapping[str, Any]
"""Each feature column by name: `Coded`, or float64 numbers with NaN where missing."""
