"""A user's table, checked and turned into arrays."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairpriv_jax.data import roles
from fairpriv_jax.data.cells import as_names, find_column
from fairpriv_jax.data.numbers import as_numbers, mark_witnesses
from fairpriv_jax.data.tallies import TypedCells
from fairpriv_jax.errors import listed, require
from fairpriv_jax.model import Coded, Column, Layout, Mark, Numeric, Values
from fairpriv_jax.pipeline.rows import Declared, Rows


@dataclass(frozen=True, repr=False)
class Table:
    """A checked table, from `load`. It holds the rows, so it is as private as they are.

    Attributes:
        name: The file's name, or the kind of source.
        frame: The rows as they were read.
        declared: The options and the header, which are all that is public about it.
        layout: Its label values, groups and features, as found without noise.
        rows: Each row's feature values, and the indices of its label, group and person.
        privileged: The index of the group that others are compared with, if there is one.
        notes: Every row and column that was left out without being asked for.
        cells: The type of each cell, in the columns whose kind was not declared.
        mark: The decimal mark that its numbers were read under.
        repeating: Identifiers that repeat and that no option names. They stop any training.

    Example:
        >>> data.load("adult").layout.group_names
        ('Female', 'Male')
    """

    name: str
    frame: pd.DataFrame
    declared: Declared
    layout: Layout
    rows: Rows
    privileged: int | None
    notes: tuple[str, ...]
    cells: Mapping[str, TypedCells]
    mark: Mark
    repeating: tuple[str, ...]

    def __repr__(self) -> str:
        size = f"{len(self.rows):,} rows and {len(self.layout.columns)} features"
        return "\n".join([f"Table of {self.name}, with {size}.", *self.notes])

    def spellings(self, rows: np.ndarray) -> list[dict[str, int]]:
        labels = find_column(self.frame, self.layout.label)
        return [roles.spellings(labels.iloc[rows[self.rows.labels[rows] == y]]) for y in (0, 1)]

    def tally(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.cells[name].tally(rows)

    def mark_support(self, columns: Sequence[Column], rows: np.ndarray) -> int | None:
        if self.declared.decimal is not None:
            return None
        witnesses = mark_witnesses(numeric_cells(self.frame, columns), self.mark)
        return None if witnesses is None else int(witnesses[rows].sum())

    def values(self, columns: Sequence[Column], rows: np.ndarray) -> Values:
        """Noise may give a column another kind than `layout` does, so that it is read anew."""
        kinds = {column.name: type(column) for column in self.layout.columns}
        others = [column for column in columns if kinds.get(column.name) is not type(column)]
        found = {**self.rows.values, **read_values(self.frame, others, self.mark)}
        return {column.name: found[column.name][rows] for column in columns}

    def require_protected(self) -> None:
        require(not self.repeating, repeating_message(self.repeating))

    def with_rows(self, frame: pd.DataFrame) -> "Table":
        """Other rows, read as this table's are. Groups that are new come after its own."""
        layout, person = self.layout, self.declared.person
        found = read_groups(frame, layout)
        known = {name.casefold() for name in layout.group_names}
        real = roles.real_groups(found, self.declared.group_names or ())
        names = (*layout.group_names, *(name for name in real if name.casefold() not in known))
        roles.check_groups(layout.group_columns, names)
        rows = Rows(
            read_values(frame, layout.columns, layout.decimal),
            roles.label_indices(find_column(frame, layout.label), layout.label_values),
            found.recoded(names, other=len(names)),
            None if person is None else roles.people(find_column(frame, person)),
        )
        return replace(self, frame=frame, layout=replace(layout, group_names=names), rows=rows)


def repeating_message(names: Sequence[str]) -> str:
    name = names[0] if names else ""
    return (
        f"The identifier {listed(names)} repeats, and ε would protect one row where a person has "
        f"several. If it names a person, give --person {name}. If it does not, give --exclude "
        f"{name}, or make it a feature with --categorical, --columns or a schema."
    )


def numeric_cells(frame: pd.DataFrame, columns: Sequence[Column]) -> list[pd.Series]:
    return [find_column(frame, c.name).rename(c.name) for c in columns if isinstance(c, Numeric)]


def read_values(frame: pd.DataFrame, columns: Sequence[Column], decimal: Mark | None) -> Values:
    named = {c.name: find_column(frame, c.name) for c in columns if not isinstance(c, Numeric)}
    with ThreadPoolExecutor() as pool:  # Arrow does the work, and needs no lock
        coded = pool.map(as_names, named.values())
        numbers = as_numbers(numeric_cells(frame, columns), decimal)
        found = numbers | dict(zip(named, coded, strict=True))
    return {column.name: found[column.name] for column in columns}


def read_groups(frame: pd.DataFrame, layout: Layout) -> Coded:
    return roles.crossed([find_column(frame, name) for name in layout.group_columns])
