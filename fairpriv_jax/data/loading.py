"""`load`: joins a source with what the user says about it, and checks the result."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from fairpriv_jax.data import builtin, roles
from fairpriv_jax.data.cells import filled_rows, find_column, find_columns, spelled
from fairpriv_jax.data.columns import declared_columns, exact_features
from fairpriv_jax.data.header import require_header
from fairpriv_jax.data.identifiers import repeating_identifiers
from fairpriv_jax.data.limits import FEWEST_ROWS, MOST_GROUPS, MOST_NAMES, MOST_ROWS_EACH
from fairpriv_jax.data.numbers import decimal_mark
from fairpriv_jax.data.reading import Notes
from fairpriv_jax.data.schema import Schema, read_schema
from fairpriv_jax.data.sources import Opened, Source, open_source
from fairpriv_jax.data.table import Table, numeric_cells, read_values, repeating_message
from fairpriv_jax.data.table_options import DEFAULT_MAX_ROWS, TableOptions
from fairpriv_jax.data.tallies import TypedCells
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Categorical, Coded, Column, Layout, Values
from fairpriv_jax.pipeline.rows import Declared, Rows, Undeclared


@takes(TableOptions)
def load(source: Source, options: TableOptions) -> Table:
    """Reads and checks a table once, for several calls. The options override a schema's entries.

    Args:
        source: A built-in name, a file, a DataFrame, an AIF360 data set, or `(X, y, groups)`.

    Returns:
        The table, whose `notes` say what was left out.

    Example:
        >>> table = data.load("adult", group="race", exclude=["sex"])
        >>> len(table.layout.group_names)
        5
    """
    return load_table(source, options)


def load_table(source: Source, options: TableOptions, fallback_positive: object = None) -> Table:
    """`fallback_positive` is for want of a declared one, and is not taken as public."""
    if isinstance(source, Table):
        require(not options.said(), "A Table has its roles; give them to load.")
        return source
    opened, schema = open_described(source, options)
    with opened.explaining():
        return _checked(opened, schema, fallback_positive)


def _checked(opened: Opened, schema: Schema, fallback_positive: object) -> Table:
    frame, notes = without_empty_rows(opened)
    if builtin.ACROSS_ROWS in frame.attrs:
        notes.append(frame.attrs[builtin.ACROSS_ROWS])
    require(
        len(frame) >= FEWEST_ROWS,
        f"The table has {len(frame)} rows; at least {FEWEST_ROWS} are needed.",
    )
    said = schema.options
    require(
        said.label is not None,
        "Say what to predict and for whom: give --label, --positive and --group, or --schema. "
        f"The columns are {listed(frame.columns, 12)}.",
    )
    label = find_column(frame, str(said.label))
    require_header(frame, label)
    values = roles.label_values(
        label, fallback_positive if said.positive is None else said.positive
    )
    if said.negative is not None:
        roles.place_of(said.negative, (spelled(values[0]),), "Besides its positive one, the label")
    require(said.group is not None, "Give --group, the column of protected groups.")
    groups = find_columns(frame, said.group)
    person = None if said.person is None else find_column(frame, str(said.person))
    taken = [column.name for column in (label, *groups, person) if column is not None]
    require(len(set(taken)) == len(taken), f"One column has two roles among {listed(taken)}.")

    found, group_columns = roles.crossed(groups), tuple(column.name for column in groups)
    declared_groups = _declared_groups(frame, schema, group_columns, found)
    group_names = roles.real_groups(found, declared_groups or ())
    roles.check_groups(group_columns, group_names)
    group_indices = found.recoded(group_names, other=len(group_names))
    notes += _group_notes(group_indices, group_names, declared_groups)
    people = None if person is None else _people(person)

    columns, omissions = declared_columns(frame, schema, set(taken))
    declared = Declared(
        label.name,
        tuple(None if v is None else roles.as_label(v) for v in (said.negative, said.positive)),  # type: ignore[arg-type]
        group_columns if group_columns[1:] else group_columns[0],
        declared_groups,
        columns,
        said.decimal,
        None if person is None else person.name,
        _max_rows(said),
    )
    known = np.where(group_indices < len(group_names), group_indices, -1)
    repeating, warnings = _repeating(frame, schema, declared, set(taken), known, people)
    try:
        undeclared = [column.name for column in columns if isinstance(column, Undeclared)]
        with ThreadPoolExecutor(2) as pool:
            typed = pool.map(TypedCells.of, [find_column(frame, name) for name in undeclared])
            cells = dict(zip(undeclared, typed, strict=True))
        features, left_out = exact_features(columns, cells)
        mark = said.decimal or decimal_mark(numeric_cells(frame, features))
        read = read_values(frame, features, mark)
        _check_categories(features, read)
    except InputError as error:
        if not repeating:
            raise
        raise InputError(f"{repeating_message(repeating)} {error}") from error
    return Table(
        opened.name,
        frame,
        declared,
        Layout(label.name, values, declared.group, group_names, features, said.decimal),
        Rows(read, roles.label_indices(label, values), group_indices, people),
        None
        if said.privileged is None
        else roles.place_of(said.privileged, group_names, "The group"),
        (*notes, *omissions, *left_out, *warnings),
        cells,
        mark,
        repeating,
    )


def open_described(source: Source, options: TableOptions) -> tuple[Opened, Schema]:
    """The source, and what it says of itself under any schema, and under the options."""
    written = None if options.schema is None else read_schema(builtin.schema_path(options.schema))
    opened = open_source(source, options.path, options.names)
    said, columns = opened.schema.options, opened.schema.columns
    if written is not None:
        own = replace(said, privileged=None, groups=None)
        said, columns = own.updated(written.options), written.columns
        if isinstance(source, tuple):  # arrays have their own label and group, by any name
            said = replace(said, label=own.label, group=own.group)
    return opened, Schema(said.updated(options), columns)


def without_empty_rows(opened: Opened) -> tuple[pd.DataFrame, Notes]:
    filled = filled_rows(opened.frame)
    if filled.all():
        return opened.frame, list(opened.notes)
    return opened.frame[filled], [*opened.notes, f"Empty rows left out: {(~filled).sum():,}."]


def _declared_groups(
    frame: pd.DataFrame, schema: Schema, columns: tuple[str, ...], found: Coded
) -> tuple[str, ...] | None:
    """From `groups`, or else from the categories that the schema lists for the group's columns."""
    if schema.options.groups is not None:
        names = roles.typed_groups(schema.options.groups)
    else:
        listing = [c for c in schema.columns or () if isinstance(c, Categorical)]
        categories = {find_column(frame, c.name).name: c.categories or () for c in listing}
        parts = [categories.get(column, ()) for column in columns]
        if not 0 < math.prod(map(len, parts)) <= MOST_GROUPS:
            return None
        names = list(map(roles.CROSS.join, itertools.product(*parts)))
    by_folded = {spelled(name).casefold(): spelled(name) for name in names}
    require(len(by_folded) <= MOST_GROUPS, f"--groups takes at most {MOST_GROUPS} names.")
    require(
        not by_folded.keys().isdisjoint(found.folded().names),
        f"The table has none of the groups {listed(names)}; its own are {listed(found.names)}.",
    )
    return tuple(by_folded[name] for name in sorted(by_folded))


def _group_notes(
    indices: np.ndarray, names: tuple[str, ...], declared: tuple[str, ...] | None
) -> Notes:
    notes, present = [], {name.casefold() for name in names}
    if unknown := (indices == len(names)).sum():
        notes.append(f"Rows with no group: {unknown:,}. They are kept, as an unknown group.")
    if absent := [name for name in declared or () if name.casefold() not in present]:
        notes.append(f"No row is in the declared group {listed(absent)}.")
    return notes


def _people(column: pd.Series) -> np.ndarray:
    people = roles.people(column)
    require(
        people.max() + 1 >= FEWEST_ROWS,
        f"Column {column.name!r} names {people.max() + 1} people; the fewest is {FEWEST_ROWS}.",
    )
    return people


def _max_rows(options: TableOptions) -> int:
    if options.person is None:
        require(options.max_rows is None, "--max-rows needs --person, the column of people.")
        return 1
    most = DEFAULT_MAX_ROWS if options.max_rows is None else options.max_rows
    require(
        most in range(1, MOST_ROWS_EACH + 1),
        f"--max-rows must be a whole number from 1 to {MOST_ROWS_EACH}, not {most!r}.",
    )
    return int(most)


def _repeating(
    frame: pd.DataFrame,
    schema: Schema,
    declared: Declared,
    taken: set[str],
    groups: np.ndarray,
    people: np.ndarray | None,
) -> tuple[tuple[str, ...], Notes]:
    """Identifiers that repeat across the units, and warnings for those that the user has named."""
    if people is not None:
        _, firsts = np.unique(people, return_index=True)
        frame, groups = frame.iloc[firsts], groups[firsts]
    found = repeating_identifiers(frame, set(map(str, frame.columns)) - taken, groups)
    if not found:
        return (), []
    features = [c.name for c in declared.columns if not isinstance(c, Undeclared) or c.chosen]
    named = {
        c.name for c in find_columns(frame, features) + find_columns(frame, schema.options.exclude)
    }
    notes = [
        f"The identifier {name!r} repeats. If it names a person, they have LESS protection than is "
        f"stated; give --person {name}."
        for name in found
    ]
    return tuple(name for name in found if name not in named), notes


def _check_categories(columns: tuple[Column, ...], values: Values) -> None:
    for column in columns:
        if isinstance(column, Categorical):
            found, known = values[column.name], column.categories or ()
            count = max(len(found.names), len(known))
            require(
                count <= MOST_NAMES,
                f"Column {column.name!r} has {count:,} categories; the limit is {MOST_NAMES:,}. "
                "Merge them, or --exclude it.",
            )
            each = Coded(np.arange(len(found.names)), found.names)
            require(
                not (known and found.names) or (each.recoded(known) >= 0).any(),
                f"Column {column.name!r} has none of the schema's categories, but "
                f"{listed(found.names)}.",
            )
