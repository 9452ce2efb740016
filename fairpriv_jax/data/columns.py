"""Settles which columns may be features, and what the rows say that they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from fairpriv_jax.data.cells import filled_rows, find_column, find_columns
from fairpriv_jax.data.reading import Notes
from fairpriv_jax.data.schema import Schema
from fairpriv_jax.data.tallies import TypedCells
from fairpriv_jax.errors import listed, require
from fairpriv_jax.model import Categorical, Column
from fairpriv_jax.pipeline.kinds import Kind, as_feature, kind_of
from fairpriv_jax.pipeline.rows import Undeclared


def declared_columns(
    frame: pd.DataFrame, schema: Schema, roles: set[str]
) -> tuple[tuple[Column | Undeclared, ...], Notes]:
    """From the options and the header alone. One that the user names is a feature in any case."""
    options, notes = schema.options, []
    described = {find_column(frame, column.name).name: column for column in schema.columns or ()}
    coded = [column.name for column in find_columns(frame, options.categorical)]
    if options.columns is not None:
        names = [column.name for column in find_columns(frame, options.columns)]
        if named := [name for name in names if name in roles]:
            notes.append(f"The label, group and person are never features: {listed(named)}.")
    elif schema.columns is not None:
        names = list(described)
    else:
        names = [name for name in map(str, frame.columns) if name]
        if filled_rows(frame.loc[:, frame.columns == ""]).any():
            notes.append("Columns without a name are left out.")

    def declared(name: str) -> Column | Undeclared:
        column = described.get(name, Undeclared(name))
        if name in coded and not isinstance(column, Categorical):
            return Categorical(column.name)
        if options.columns is not None and isinstance(column, Undeclared):
            return replace(column, chosen=True)
        return column

    skipped = roles | {column.name for column in find_columns(frame, options.exclude)}
    return tuple(
        declared(name) for name in dict.fromkeys(names + coded) if name not in skipped
    ), notes


def exact_kind(column: Undeclared, cells: TypedCells) -> Kind:
    kind = kind_of(column, cells.tally())
    is_words = kind in (Kind.CATEGORICAL, Kind.TEXT)
    return Kind.NUMERIC if is_words and cells.meant_as_numbers else kind


def exact_features(
    declared: Sequence[Column | Undeclared], cells: Mapping[str, TypedCells]
) -> tuple[tuple[Column, ...], Notes]:
    """The features as found without noise, and notes on the columns that are none."""
    kinds = {c.name: exact_kind(c, cells[c.name]) for c in declared if isinstance(c, Undeclared)}
    found = [
        as_feature(c.name, kinds[c.name]) if isinstance(c, Undeclared) else c for c in declared
    ]
    notes = [
        f"Left out as {kind}: {listed(names, 12)}."
        for kind in Kind
        if not as_feature("", kind) and (names := [name for name in kinds if kinds[name] is kind])
    ]
    if notes:
        notes[-1] += " To use such a column, name it in --columns or a schema."
    features = tuple(filter(None, found))
    lack = "The table has no column to learn from, besides the label and the group."
    require(features, " ".join([lack, *notes]))
    return features, notes
