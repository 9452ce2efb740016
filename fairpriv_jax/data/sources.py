"""Opens anything that holds rows as a DataFrame."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fairpriv_jax.data import builtin
from fairpriv_jax.data.cells import split_names
from fairpriv_jax.data.header import require_header
from fairpriv_jax.data.limits import check_size
from fairpriv_jax.data.reading import Notes, read_frame
from fairpriv_jax.data.roles import crossed
from fairpriv_jax.data.schema import Schema, read_schema
from fairpriv_jax.data.table_options import Names, TableOptions
from fairpriv_jax.errors import InputError, listed, require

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

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Adds the notes to any refusal, whose cause may be a sheet or a row that was skipped."""
        try:
            yield
        except InputError as error:
            error.args = (" ".join([str(error), *self.notes]),)
            raise


def open_source(
    source: Source, path: str | Path | None = None, names: Names | None = None
) -> Opened:
    """`path` is a local copy of a built-in data set, and `names` are for a file with no header."""
    is_file = isinstance(source, str | Path) and source not in builtin.NAMES
    require(names is None or is_file, "--names is for a file that has no header.")
    if isinstance(source, str) and source in builtin.NAMES:
        schema = read_schema(builtin.schema_path(source))
        return Opened(source, builtin.read(source, path), [], schema)
    require(path is None, f"--path is only for the built-in {', '.join(builtin.DOWNLOADS)}.")
    if isinstance(source, str | Path):
        require(
            Path(source).is_file(),
            f"{str(source)!r} is neither a file nor a built-in data set "
            f"({', '.join(builtin.NAMES)}).",
        )
        header = None if names is None else [name.strip() for name in split_names(names)]
        opened = Opened(Path(source).name, *read_frame(Path(source), header))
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
    found = crossed([column.rename("group") for _, column in frame.items()])
    return pd.Series(pd.Categorical.from_codes(found.codes, found.names), name="group")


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
    if isinstance(name := getattr(others[0], "name", labels.name), str):
        require_header(as_columns(features), labels.rename(name))
    positive: object = True if labels.dtype.kind == "b" else None
    if positive is None and labels.isin([-1, 0, 1]).all() and labels.eq(1).any():
        positive = 1
    schema = Schema(TableOptions(label="label", positive=positive, group="group"))
    return Opened("arrays", frame.assign(label=labels.array), [], schema)


def _from_aif360(dataset: Any) -> Opened:
    features = pd.DataFrame(dataset.features, columns=dataset.feature_names)
    columns: dict[str, Any] = {}
    for stem, part in features.T.groupby(lambda name: name.partition("=")[0], sort=False):
        columns |= _without_one_hot(stem, part)
    attributes, meanings = dataset.protected_attribute_names, _meanings(dataset)
    for name, values in zip(attributes, dataset.protected_attributes.T, strict=True):
        columns[name] = pd.Series(values).replace(meanings.get(name, {}))
    label = dataset.label_names[0]
    said = {
        "positive": getattr(dataset, "favorable_label", None),
        "negative": getattr(dataset, "unfavorable_label", None),
    }
    if len(attributes) == 1:
        privileged, *more = dataset.privileged_protected_attributes[0]
        named = meanings.get(attributes[0], {}).get(privileged, privileged)
        said |= {"group": attributes[0], "privileged": None if more else named}
    weighted = np.ptp(dataset.instance_weights) > 0
    return Opened(
        "an AIF360 data set",
        pd.DataFrame(columns | {label: dataset.labels[:, 0]}),
        ["The data set's instance weights are not used."] if weighted else [],
        Schema(TableOptions(label=label, **said)),
    )


def _without_one_hot(stem: str, part: pd.DataFrame) -> dict[str, Any]:
    """Columns named `stem=value` become one again, unless they have been scaled."""
    is_hot, values = part.to_numpy() == 1, part.index.str.partition("=").get_level_values(2)
    is_plain = (part.to_numpy() == is_hot).all(0) & (is_hot.sum(0) <= 1)
    if not (values.all() and is_plain.any()):
        return dict(part.T.items())
    require(
        is_plain.all(),
        f"The features named {stem}=… are one-hot, but not in row {is_plain.argmin() + 1}. Mend "
        "it, or rename them without the =.",
    )
    codes = np.where(is_hot.any(0), is_hot.argmax(0), -1)
    return {stem: pd.Categorical.from_codes(codes, values)}


def _meanings(dataset: Any) -> dict[str, dict]:
    """Each attribute's names for its codes.

    AIF360's own data sets keep the maps of their default attributes, whichever ones were asked for.
    """
    maps = dataset.metadata.get("protected_attribute_maps") or []
    attributes = dataset.protected_attribute_names
    defaults = inspect.signature(type(dataset)).parameters
    if "metadata" in defaults and "protected_attribute_names" in defaults:
        own = defaults["metadata"].default
        if isinstance(own, dict) and own.get("protected_attribute_maps") == maps:
            attributes = defaults["protected_attribute_names"].default
    return dict(zip(attributes, maps, strict=True)) if len(attributes) == len(maps) else {}
