"""A user's table, checked and turned into arrays."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd

from fairpriv_jax.data.cells import (
    as_names,
    as_numbers,
    find_column,
    listed,
    looks_numeric,
    spelled,
)
from fairpriv_jax.data.files import MOST_COLUMNS, read_frame
from fairpriv_jax.data.schema import Schema, read_schema
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import (
    Categorical,
    Coded,
    Column,
    LabelValue,
    Layout,
    Numeric,
    Rows,
    Values,
)

Source: TypeAlias = str | Path | pd.DataFrame
"""A built-in name, the path of a file, or a DataFrame."""

BUILT_IN = ("adult",)
_FOLDER = Path(__file__).with_name("builtin")
_FEWEST_ROWS = 100
_MOST_GROUPS = 32
_MISSING_NAMES = ("NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null")


class Roles(TypedDict, total=False):
    """The keywords of `load`, which each workflow passes on."""

    label: str | None
    positive: object
    group: str | None
    schema: str | Path | None


@dataclass(frozen=True)
class Table:
    name: str
    frame: pd.DataFrame
    layout: Layout
    rows: Rows
    blank_rows: int  # rows with no cell filled, which were left out


def load(
    source: Source,
    *,
    label: str | None = None,
    positive: object = None,
    group: str | None = None,
    schema: str | Path | None = None,
) -> Table:
    """Reads and checks a table. `label`, `positive` and `group` override the schema's."""
    if schema is None and _is_built_in(source):
        schema = built_in_schema(str(source))
    given = Schema() if schema is None else read_schema(Path(schema))
    options = {"label": label, "positive": positive, "group": group}
    given = replace(given, **{k: v for k, v in options.items() if v is not None})  # type: ignore[arg-type]
    whole = as_frame(source)
    absent = [f"--{role}" for role in options if getattr(given, role) is None]
    require(not absent, f"Say what to predict and for whom: give {' '.join(absent)}, or --schema.")
    frame = whole[filled_rows(whole)]
    require(
        len(frame) >= _FEWEST_ROWS,
        f"The table has {len(frame)} rows; at least {_FEWEST_ROWS} are needed.",
    )
    layout = _layout(frame, given)
    name = "a DataFrame" if isinstance(source, pd.DataFrame) else Path(source).name
    rows = read_rows(frame, layout)
    for column in layout.columns:
        if isinstance(column, Categorical) and column.categories:
            found = as_names(find_column(frame, column.name)).names
            require(
                not found or set(found) & set(column.categories),
                f"Column {column.name!r} has none of the schema's categories, but {listed(found)}.",
            )
    return Table(name, frame, layout, rows, len(whole) - len(frame))


def built_in_schema(name: str) -> Path:
    return _FOLDER / f"{name}.toml"


def as_frame(source: Source) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    require(
        isinstance(source, str | Path), f"Give a DataFrame or a path, not {type(source).__name__}."
    )
    if _is_built_in(source):
        return read_frame(_FOLDER / f"{source}.csv.gz")
    require(
        Path(source).is_file(),
        f"{str(source)!r} is neither a file nor a built-in data set ({', '.join(BUILT_IN)}).",
    )
    return read_frame(Path(source))


def filled_rows(frame: pd.DataFrame) -> np.ndarray:
    """True for each row that has anything in it."""
    filled = np.zeros(len(frame), bool)
    for _, column in frame.items():
        filled[~filled] = as_names(column[~filled]).codes >= 0
    return filled


def read_rows(frame: pd.DataFrame, layout: Layout) -> Rows:
    labels = _indices(find_column(frame, layout.label), tuple(map(spelled, layout.label_values)))
    return Rows(read_values(frame, layout), labels, read_groups(frame, layout))


def read_values(frame: pd.DataFrame, layout: Layout) -> Values:
    return {
        column.name: (as_numbers if isinstance(column, Numeric) else as_names)(
            find_column(frame, column.name)
        )
        for column in layout.columns
    }


def read_groups(frame: pd.DataFrame, layout: Layout) -> np.ndarray:
    return _indices(find_column(frame, layout.group), layout.group_names)


def _is_built_in(source: Source) -> bool:
    return isinstance(source, str) and source in BUILT_IN


def _layout(frame: pd.DataFrame, schema: Schema) -> Layout:
    require(
        frame.shape[1] <= MOST_COLUMNS,
        f"The table has {frame.shape[1]} columns; the limit is {MOST_COLUMNS}.",
    )
    label, group = find_column(frame, str(schema.label)), find_column(frame, str(schema.group))
    require(label.name != group.name, f"The label and the group are both {label.name!r}.")
    labels, groups = _complete(label), _complete(group)
    require(
        len(labels.names) == 2,
        f"The label {label.name!r} must have two values, but has {len(labels.names)}: "
        f"{listed(labels.names)}.",
    )
    require(
        spelled(schema.positive) in labels.names,
        f"The label {label.name!r} has no value {str(schema.positive)!r}; "
        f"its values are {listed(labels.names)}.",
    )
    require(
        2 <= len(groups.names) <= _MOST_GROUPS,
        f"The group {group.name!r} must have 2 to {_MOST_GROUPS} values, but has "
        f"{len(groups.names)}: {listed(groups.names)}.",
    )
    positive = labels.names.index(spelled(schema.positive))
    values = (
        _own_value(label, labels.codes != positive),
        _own_value(label, labels.codes == positive),
    )

    roles = label.name, group.name
    if schema.columns is None:
        names = [str(name) for name in frame.columns if str(name) not in (*roles, "")]
        columns = tuple(_inferred(find_column(frame, name)) for name in names)
    else:
        columns = tuple(c for c in schema.columns if find_column(frame, c.name).name not in roles)
    require(columns, "The table has no column to learn from, besides the label and the group.")
    return Layout(label.name, values, group.name, groups.names, columns)


def _inferred(column: pd.Series) -> Column:
    return Numeric(column.name) if looks_numeric(column) else Categorical(column.name)


def _own_value(column: pd.Series, where: np.ndarray) -> LabelValue:
    """The value's commonest spelling, so no one row's, in a type that JSON keeps."""
    value = np.asarray(column[where].value_counts().idxmax()).item()
    return value if isinstance(value, int | float) else str(value).strip()


def _complete(column: pd.Series) -> Coded:
    coded = as_names(column)
    missing = (coded.codes < 0) | (coded.recoded(_MISSING_NAMES) >= 0)
    if missing.any():
        raise InputError(
            f"Column {column.name!r} is empty or NA in {missing.sum():,} rows, first in data row "
            f"{missing.argmax() + 1}; fill or remove them, or rename NA if it is a real value."
        )
    return coded


def _indices(column: pd.Series, names: tuple[str, ...]) -> np.ndarray:
    coded = _complete(column)
    unknown = [name for name in coded.names if name not in names]
    require(
        not unknown,
        f"Column {column.name!r} has {listed(unknown)}, where the model knows {listed(names)}.",
    )
    return coded.recoded(names)
