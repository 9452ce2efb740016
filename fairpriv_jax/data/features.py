"""Settles which columns are features."""

import pandas as pd

from fairpriv_jax.data.cells import Names, find_column, find_columns, listed
from fairpriv_jax.data.kinds import FEATURE_KINDS, Kind, kind_of
from fairpriv_jax.data.reading import Notes
from fairpriv_jax.data.schema import Schema
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline import Categorical, Column, Numeric


def choose_features(
    frame: pd.DataFrame,
    schema: Schema,
    chosen: Names | None,
    excluded: Names | None,
    roles: set[str],
) -> tuple[tuple[Column, ...], Notes]:
    """A column that the user names is a feature, whatever it looks like."""
    skipped = roles | {column.name for column in find_columns(frame, excluded)}
    described = {find_column(frame, column.name).name: column for column in schema.columns or ()}
    if chosen is None and schema.columns is None:
        kinds, notes = guessed_kinds(frame, skipped)
        features = [_of_kind(name, kind) for name, kind in kinds.items() if kind in FEATURE_KINDS]
    else:
        cells = find_columns(frame, list(described) if chosen is None else chosen)
        features = [
            described.get(c.name) or _of_kind(c.name, kind_of(c, identifiers=False))
            for c in cells
            if c.name not in skipped
        ]
        named = [] if chosen is None else [c.name for c in cells if c.name in roles]
        notes = [f"The label and the group are never features: {listed(named)}."] * bool(named)
    require(
        features,
        " ".join(
            ["The table has no column to learn from, besides the label and the group.", *notes]
        ),
    )
    used = roles | {find_column(frame, column.name).name for column in features}
    return tuple(features), [*notes, *_repeated_identifiers(frame, used)]


def guessed_kinds(frame: pd.DataFrame, skipped: set[str]) -> tuple[dict[str, Kind], Notes]:
    """The kind of each named column, and notes on those that cannot be features."""
    names = list(map(str, frame.columns))
    kinds = {n: kind_of(find_column(frame, n)) for n in names if n and n not in skipped}
    notes = [
        f"Left out as {kind}: {listed(found, 12)}."
        for kind in Kind
        if kind not in FEATURE_KINDS and (found := [name for name in kinds if kinds[name] is kind])
    ]
    if notes:
        notes[-1] += " To use such a column, name it in --columns or a schema."
    if any(kind_of(frame.iloc[:, i]) is not Kind.EMPTY for i, name in enumerate(names) if not name):
        notes.append("Columns without a name are left out.")
    return kinds, notes


def _repeated_identifiers(frame: pd.DataFrame, used: set[str]) -> Notes:
    unused = (column for name, column in frame.items() if str(name) not in used)
    repeats = {
        column.name: column.dropna().astype(str).duplicated().sum()
        for column in unused
        if kind_of(column) is Kind.IDENTIFIER
    }
    return [
        f"The identifier {name!r} repeats in {count:,} rows. If it names a person, they have LESS "
        "protection than is stated, since ε protects one row."
        for name, count in repeats.items()
        if count
    ]


def _of_kind(name: str, kind: Kind) -> Column:
    return Numeric(name) if kind is Kind.NUMERIC else Categorical(name)
