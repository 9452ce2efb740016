"""Drafts a schema. What was read from the rows stays in comments until the user vouches for it."""

from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from fairpriv_jax.data import roles
from fairpriv_jax.data.builtin import schema_path
from fairpriv_jax.data.cells import as_names, find_column, find_columns
from fairpriv_jax.data.columns import declared_columns, exact_kind
from fairpriv_jax.data.header import require_header
from fairpriv_jax.data.loading import open_described, without_empty_rows
from fairpriv_jax.data.numbers import as_numbers
from fairpriv_jax.data.schema import KEYS, Schema
from fairpriv_jax.data.sources import Source
from fairpriv_jax.data.table_options import TableOptions
from fairpriv_jax.data.tallies import TypedCells
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Mark
from fairpriv_jax.pipeline.kinds import Kind
from fairpriv_jax.pipeline.rows import Undeclared

_PREFACE = """\
# A draft schema. Edit it, then pass it with --schema.
#
# The comments were read from the rows. They are NOT PUBLIC until you vouch for them, so keep this
# file as private as the rows. They have no effect: the draft is safe to use unedited, and kinds,
# bounds, categories and groups are then found within the privacy budget.
#
# All that you write outside a comment is published in the model. Replace "auto" with "numeric",
# "categorical", { min = 0, max = 120 } or ["a", "b"] only where a codebook or common knowledge
# says so. Each such column leaves more of the budget for training.
"""
_MOST_SHOWN = 50


@takes(TableOptions)
def draft_schema(source: Source, options: TableOptions) -> str:
    """Drafts a schema to edit. Outside its comments, it holds only your options and the header.

    Args:
        source: A table, as for `load`.

    Returns:
        The text of a TOML file.

    Example:
        >>> frame = data.load("adult").frame[["age", "sex", "income"]]
        >>> data.draft_schema(frame, label="income", positive=">50K", group="sex").splitlines()[-1]
        'age = "auto"  # seen: numeric, { min = 17, max = 90 }'
    """
    require(options.schema is None, "A draft starts from the table alone; leave the schema out.")
    opened, schema = open_described(source, options)
    if schema.columns is not None:
        require(
            options.said().keys() <= {"path"},
            "A built-in data set has a public schema. Write it with no options, and edit that.",
        )
        return schema_path(source).read_text(encoding="utf-8")
    with opened.explaining():
        return _drafted(without_empty_rows(opened)[0], schema)


def _drafted(frame: pd.DataFrame, schema: Schema) -> str:
    require(len(frame), "The table has no rows.")
    said, seen = schema.options.said(), {}
    for key in said.keys() & {"label", "group", "person", "exclude"}:
        names = [column.name for column in find_columns(frame, said[key])]
        said[key] = names if names[1:] or key == "exclude" else names[0]
    if "label" in said:
        label = find_column(frame, str(said["label"]))
        require_header(frame, label)
        seen["negative"] = str(roles.label_values(label, said.get("positive"))[0])
    if groups := find_columns(frame, schema.options.group):
        seen["groups"] = roles.real_groups(roles.crossed(groups), ())  # type: ignore[assignment]
        roles.check_groups([column.name for column in groups], seen["groups"])
    if schema.options.groups is not None:
        said["groups"] = roles.typed_groups(schema.options.groups)
    lines = [
        f"{key} = {_toml(said[key])}" if key in said else f"# {key} = {_toml(seen.get(key, ''))}"
        for key in KEYS
    ]
    lines += ["", "[columns]  # only these can be features"]
    taken = {
        c.name for key in ("label", "group", "person") for c in find_columns(frame, said.get(key))
    }
    for column in declared_columns(frame, schema, taken)[0]:
        cells = find_column(frame, column.name)
        entry, kind = "categorical", Kind.CATEGORICAL
        if isinstance(column, Undeclared):
            entry, kind = "auto", exact_kind(Undeclared(column.name), TypedCells.of(cells))
        key = tomlkit.key(column.name).as_string()
        lines.append(f'{key} = "{entry}"  # {_seen(cells, kind, schema.options.decimal)}')
    return "\n".join([_PREFACE, *lines, ""])


def _seen(column: pd.Series, kind: Kind, decimal: Mark | None) -> str:
    if kind is Kind.CATEGORICAL:
        names = as_names(column).names
        shown = _toml(names) if len(names) <= _MOST_SHOWN else f"{len(names):,} values"
        return f"seen: {kind}, {shown}"
    if kind is not Kind.NUMERIC:
        return f"seen: {kind}, which auto leaves out"
    try:
        (numbers,) = as_numbers([column], decimal).values()
    except InputError as error:
        return str(error)
    return f"seen: {kind}, {{ min = {np.nanmin(numbers):.10g}, max = {np.nanmax(numbers):.10g} }}"


def _toml(value: Any) -> str:
    is_list = isinstance(value, list | tuple)
    return tomlkit.item(value if is_list else roles.as_label(value)).as_string()
