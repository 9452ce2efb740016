"""Opens anything that holds rows as a DataFrame."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairpriv_jax.data import builtin
from fairpriv_jax.data.cells import listed
from fairpriv_jax.data.limits import check_size
from fairpriv_jax.data.reading import Notes, read_frame
from fairpriv_jax.data.roles import role_values
from fairpriv_jax.data.schema import Schema, read_schema
from fairpriv_jax.errors import require

Source: TypeAlias = Any
"""A built-in name, a file, a DataFrame, a `Table`, an AIF360 data set, or `(X, y, groups)`.

Rows to predict for need no `y`: they may be `(X, groups)`, or `X` for a group-blind model.
"""


@dataclass(frozen=True)
class Opened:
    name: str
    frame: pd.DataFrame
    notes: Notes = field(default_factory=list)
    schema: Schema = field(default_factory=Schema)  # what the source says about itself


def open_source(source: Source, path: str | Path | None = None) -> Opened:
    """`path` is a local copy of a built-in data set."""
    if isinstance(source, str) and source in builtin.NAMES:
        frame, notes = builtin.read(source, path)
        return Opened(source, frame, notes, read_schema(builtin.schema_path(source)))
    require(path is None, f"--path is only for the built-in {', '.join(builtin.DOWNLOADS)}.")
    if isinstance(source, str | Path):
        require(
            Path(source).is_file(),
            f"{str(source)!r} is neither a file nor a built-in data set "
            f"({', '.join(builtin.NAMES)}).",
        )
        opened = Opened(Path(source).name, *read_frame(Path(source)))
    elif isinstance(source, pd.DataFrame):
        opened = Opened("a DataFrame", source)
    elif hasattr(source, "layout"):  # a `Table`
        opened = Opened(source.name, source.frame)
    elif hasattr(source, "protected_attribute_names"):
        opened = _from_aif360(source)
    else:
        opened = (
            _from_arrays(*source) if isinstance(source, tuple) and source else _from_arrays(source)
        )
    check_size(*opened.frame.shape)
    return opened


def as_columns(features: Any) -> pd.DataFrame:
    """Columns without names are x0, x1, …"""
    if isinstance(features, pd.DataFrame):
        return features
    array = features.toarray() if hasattr(features, "toarray") else np.asarray(features)
    require(
        array.ndim == 2,
        "Give a path, a DataFrame, an AIF360 data set, or (X, y, groups) with a row of X for each "
        f"person, not a {array.ndim}-D {type(features).__name__}.",
    )
    return pd.DataFrame(array).add_prefix("x")


def group_column(groups: Any, rows: int) -> pd.Series:
    """Several columns are crossed."""
    frame = _aligned(groups, "group", rows)
    crossed = role_values([column.rename("group") for _, column in frame.items()])
    return pd.Series(pd.Categorical.from_codes(crossed.codes, crossed.names), name="group")


def _aligned(values: Any, role: str, rows: int) -> pd.DataFrame:
    shape = np.shape(values)
    require(
        shape[:1] == (rows,) and len(shape) <= 2,
        f"X has {rows:,} rows, but the {role} has shape {shape}.",
    )
    return pd.DataFrame(values if isinstance(values, pd.DataFrame) else np.asarray(values, object))


def _from_arrays(features: Any, *others: Any) -> Opened:
    """Rows are matched by position. The last two columns are named `label` and `group`."""
    frame = as_columns(features)
    require(len(others) <= 2, f"Give (X, y, groups), not {1 + len(others)} arrays.")
    taken = [name for name in ("group", "label")[: len(others)] if name in frame]
    require(not taken, f"X has a column named {listed(taken)}; rename it.")
    if others:
        frame = frame.assign(group=group_column(others[-1], len(frame)).array)
    if len(others) < 2:
        return Opened("arrays", frame)
    given = _aligned(others[0], "label", len(frame)).infer_objects()
    require(given.shape[1] == 1, "The label must be one column.")
    labels = given.iloc[:, 0]
    is_usual = labels.dtype.kind == "b" or labels.isin([-1, 0, 1]).all()
    schema = Schema("label", labels.max() if is_usual else None, "group")
    return Opened("arrays", frame.assign(label=labels.array), [], schema)


def _from_aif360(dataset: Any) -> Opened:
    """One-hot columns named `column=value` become one column again."""
    features = pd.DataFrame(dataset.features, columns=dataset.feature_names)
    columns: dict[str, Any] = {}
    for stem, part in features.T.groupby(lambda name: name.partition("=")[0], sort=False):
        is_hot, values = part.to_numpy() == 1, part.index.str.partition("=").get_level_values(2)
        if values.all() and (part.to_numpy() == is_hot).all() and is_hot.sum(0).max() <= 1:
            codes = np.where(is_hot.any(0), is_hot.argmax(0), -1)
            columns[stem] = pd.Categorical.from_codes(codes, values)
        else:
            columns |= dict(part.T.items())
    attributes = dataset.protected_attribute_names
    meanings = dataset.metadata.get("protected_attribute_maps") or [{}] * len(attributes)
    for name, values, meaning in zip(
        attributes, dataset.protected_attributes.T, meanings, strict=False
    ):
        columns[name] = pd.Series(values).replace(meaning)
    label = dataset.label_names[0]
    schema = Schema(label, getattr(dataset, "favorable_label", None))
    if len(attributes) == 1:
        (privileged, *more), (meaning, *_) = dataset.privileged_protected_attributes[0], meanings
        named = None if more else meaning.get(privileged, privileged)
        schema = schema.updated(group=attributes[0], privileged=named)
    weighted = np.ptp(dataset.instance_weights) > 0
    return Opened(
        "an AIF360 data set",
        pd.DataFrame(columns | {label: dataset.labels[:, 0]}),
        ["The data set's instance weights are not used."] * int(weighted),
        schema,
    )
