"""Drafts a schema. What was read from the rows stays in comments until the user vouches for it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from fairpriv_jax.data import roles
from fairpriv_jax.data.builtin import schema_path
from fairpriv_jax.data.cells import Names, as_names, find_column, find_columns
from fairpriv_jax.data.features import guessed_kinds
from fairpriv_jax.data.kinds import FEATURE_KINDS, Kind, kind_of
from fairpriv_jax.data.numbers import Mark, as_numbers
from fairpriv_jax.data.sources import Source, open_source
from fairpriv_jax.data.table import without_empty_rows
from fairpriv_jax.errors import InputError, require

_PREFACE = """\
# A draft schema. Edit it, then pass it with --schema.
#
# The values after "seen:" were read from the rows. They are NOT PUBLIC until you vouch for them,
# so keep this file as private as the rows. As comments they have no effect: the draft is safe to
# use unedited, and bounds and categories are then found within the privacy budget.
#
# All that you write outside a comment is published in the model. Replace "numeric" with
# { min = 0, max = 120 }, or "categorical" with ["a", "b"], only where a codebook or common
# knowledge gives those values. Each such column leaves more of the budget for training.
"""
_MOST_SHOWN = 50


def draft_schema(
    source: Source,
    *,
    label: str | None = None,
    positive: object = None,
    group: Names | None = None,
    privileged: object = None,
    columns: Names | None = None,
    exclude: Names | None = None,
    decimal: Mark | None = None,
    path: str | Path | None = None,
) -> str:
    """TOML text that gives each column's kind. The options are those of `load`."""
    opened = open_source(source, path)
    if opened.schema.columns is not None:
        require(
            (label, positive, group, privileged, columns, exclude) == (None,) * 6,
            "A built-in data set has a public schema. Write it with no options, and edit that.",
        )
        return schema_path(source).read_text(encoding="utf-8")
    frame, _ = without_empty_rows(opened)
    require(len(frame), "The table has no rows.")
    given = opened.schema.updated(
        label=label, positive=positive, group=group, privileged=privileged
    )
    labels = [] if given.label is None else [find_column(frame, given.label)]
    groups = find_columns(frame, given.group)
    if labels:
        roles.label_values(labels[0], given.positive)
    if groups:
        roles.group_names(groups)
    names = [column.name for column in groups]
    entries = {
        "label": labels[0].name if labels else None,
        "positive": given.positive,
        "group": names if names[1:] else next(iter(names), None),
        "privileged": given.privileged,
        "decimal": decimal,
    }
    lines = [
        f'# {key} = ""'
        if value is None
        else f"{key} = {_toml(value if key == 'group' else str(value))}"
        for key, value in entries.items()
    ]
    lines += ["", "[columns]  # only these are features"]
    kinds, _ = guessed_kinds(frame, {column.name for column in (*labels, *groups)})
    wanted = set(kinds) if columns is None else {c.name for c in find_columns(frame, columns)}
    wanted -= {column.name for column in find_columns(frame, exclude)}
    for name, kind in kinds.items():
        key, column = tomlkit.key(name).as_string(), find_column(frame, name)
        is_numeric = kind_of(column, identifiers=False) is Kind.NUMERIC
        usable = Kind.NUMERIC if is_numeric else Kind.CATEGORICAL
        if name in wanted and (kind in FEATURE_KINDS or columns is not None):
            lines.append(f'{key} = "{usable}"  # {_seen(column, usable, decimal)}')
        else:
            reason = f"left out as {kind}" if name in wanted else "not chosen"
            lines.append(f'# {key} = "{usable}"  # {reason}')
    return "\n".join([_PREFACE, *lines, ""])


def _seen(column: pd.Series, kind: Kind, decimal: Mark | None) -> str:
    if kind is Kind.CATEGORICAL:
        names = as_names(column).names
        return f"seen: {_toml(names) if len(names) <= _MOST_SHOWN else f'{len(names):,} values'}"
    try:
        (numbers,) = as_numbers([column], decimal).values()
    except InputError as error:
        return str(error)
    return f"seen: {{ min = {np.nanmin(numbers):.10g}, max = {np.nanmax(numbers):.10g} }}"


def _toml(value: Any) -> str:
    return tomlkit.item(value).as_string()
