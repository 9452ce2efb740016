"""A user's table, checked and turned into arrays."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np
import pandas as pd

from fairpriv_jax.data import builtin, roles
from fairpriv_jax.data.cells import (
    Names,
    as_names,
    filled_rows,
    find_column,
    find_columns,
    listed,
    spelled,
)
from fairpriv_jax.data.features import choose_features
from fairpriv_jax.data.limits import FEWEST_ROWS, MOST_NAMES
from fairpriv_jax.data.numbers import Mark, as_numbers
from fairpriv_jax.data.schema import read_schema
from fairpriv_jax.data.sources import Opened, Source, open_source
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline import Categorical, Coded, Column, Layout, Numeric, Rows, Values


class Roles(TypedDict, total=False):
    """The keywords of `load`, which each workflow passes on."""

    label: str | None
    positive: object
    group: Names | None
    privileged: object
    columns: Names | None
    exclude: Names | None
    schema: str | Path | None
    decimal: Mark | None
    path: str | Path | None


@dataclass(frozen=True, repr=False)
class Table:
    """`notes` name every row and column that was left out without being asked for."""

    name: str
    frame: pd.DataFrame
    layout: Layout
    rows: Rows
    privileged: int | None
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        size = f"{len(self.rows):,} rows and {len(self.layout.columns)} features"
        return "\n".join([f"Table of {self.name}, with {size}.", *self.notes])


def load(
    source: Source,
    *,
    label: str | None = None,
    positive: object = None,
    group: Names | None = None,
    privileged: object = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    schema: str | Path | None = None,
    decimal: Mark | None = None,
    path: str | Path | None = None,
) -> Table:
    """Reads and checks a table. The other options override the schema's entries.

    Several `group` columns are crossed. The features are `columns`, or else the schema's, or else
    all that look like numbers or categories, less `exclude`. `decimal` is needed only where the
    numbers leave it unclear. `path` is a local copy of a built-in data set.
    """
    if isinstance(source, Table):
        options = label, positive, group, privileged, columns, exclude, schema, decimal, path
        require(all(o is None for o in options), "A Table has its roles; give them to load.")
        return source
    written = None if schema is None else read_schema(builtin.schema_path(schema))
    opened = open_source(source, path)
    given = opened.schema
    if written is not None:
        # Arrays bring their own label and group, whatever a schema calls them.
        own = {"label": given.label, "group": given.group} if isinstance(source, tuple) else {}
        given = replace(given, privileged=None, columns=None).updated(**vars(written) | own)
    if group is not None and pd.Series(group).tolist() != pd.Series(given.group).tolist():
        given = replace(given, privileged=None)
    given = given.updated(
        label=label, positive=positive, group=group, privileged=privileged, decimal=decimal
    )
    frame, notes = without_empty_rows(opened)
    require(
        len(frame) >= FEWEST_ROWS,
        f"The table has {len(frame)} rows; at least {FEWEST_ROWS} are needed.",
    )
    require(
        given.label is not None,
        "Say what to predict and for whom: give --label, --positive and --group, or --schema. "
        f"The columns are {listed(frame.columns, 12)}.",
    )
    labels = find_column(frame, str(given.label))
    values = roles.label_values(labels, given.positive)
    require(given.group is not None, "Give --group, the column of protected groups.")
    groups = find_columns(frame, given.group)
    names = tuple(column.name for column in groups)
    require(labels.name not in names, f"The label and the group are both {labels.name!r}.")
    group_names = roles.group_names(groups)
    best_off = None
    if given.privileged is not None:
        best_off = roles.place_of(given.privileged, group_names, "The group")
    features, omissions = choose_features(frame, given, columns, exclude, {labels.name, *names})
    layout = Layout(
        labels.name, values, names if names[1:] else names[0], group_names, features, given.decimal
    )
    rows = read_rows(frame, layout)
    _check_categories(layout, rows.values)
    return Table(opened.name, frame, layout, rows, best_off, (*notes, *omissions))


def without_empty_rows(opened: Opened) -> tuple[pd.DataFrame, list[str]]:
    filled = filled_rows(opened.frame)
    if filled.all():
        return opened.frame, opened.notes
    return opened.frame[filled], [*opened.notes, f"Empty rows left out: {(~filled).sum():,}."]


def read_rows(frame: pd.DataFrame, layout: Layout) -> Rows:
    names = tuple(map(spelled, layout.label_values))
    labels = roles.role_indices([find_column(frame, layout.label)], names)
    return Rows(read_values(frame, layout), labels, read_groups(frame, layout))


def read_values(frame: pd.DataFrame, layout: Layout) -> Values:
    cells = {c.name: find_column(frame, c.name).rename(c.name) for c in layout.columns}
    amounts = [cells.pop(c.name) for c in layout.columns if isinstance(c, Numeric)]
    with ThreadPoolExecutor() as pool:  # Arrow does the work, and needs no lock
        named = pool.map(as_names, cells.values())
        found = as_numbers(amounts, layout.decimal) | dict(zip(cells, named, strict=True))
    return {column.name: found[column.name] for column in layout.columns}


def read_groups(frame: pd.DataFrame, layout: Layout) -> np.ndarray:
    columns = [find_column(frame, name) for name in layout.group_columns]
    return roles.role_indices(columns, layout.group_names)


def strange_names(column: Column, values: Values) -> tuple[str, ...]:
    """The column's values if not one is among its categories, as when it has been recoded."""
    found, known = values[column.name], getattr(column, "categories", None)
    if not known or not isinstance(found, Coded):
        return ()
    each = Coded(np.arange(len(found.names)), found.names)
    return () if (each.recoded(known) >= 0).any() else found.names


def _check_categories(layout: Layout, values: Values) -> None:
    for column in layout.columns:
        if isinstance(column, Categorical) and isinstance(found := values[column.name], Coded):
            count = max(len(found.names), len(column.categories or ()))
            require(
                count <= MOST_NAMES,
                f"Column {column.name!r} has {count:,} categories; the limit is {MOST_NAMES:,}. "
                "Merge them, or --exclude it.",
            )
            strange = strange_names(column, values)
            require(
                not strange,
                f"Column {column.name!r} has none of the schema's categories, but "
                f"{listed(strange)}.",
            )
