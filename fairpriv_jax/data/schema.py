"""What a user says about a table, in options or in a TOML file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairpriv_jax.data.cells import Names, listed, spelled
from fairpriv_jax.data.numbers import Mark
from fairpriv_jax.data.reading import read_toml
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline import Categorical, Column, Numeric, knots_between

_ROLES = ("label", "positive", "group", "privileged", "decimal")


@dataclass(frozen=True)
class Schema:
    """Everything here is taken as public. Without `columns`, all other columns are features."""

    label: str | None = None
    positive: object = None
    group: Names | None = None
    privileged: object = None
    decimal: Mark | None = None
    columns: tuple[Column, ...] | None = None

    def updated(self, **entries: Any) -> "Schema":
        return replace(self, **{k: v for k, v in entries.items() if v is not None})


def read_schema(path: Path) -> Schema:
    content = read_toml(path)
    unknown = content.keys() - {*_ROLES, "columns"}
    require(not unknown, f"{path} has {listed(unknown)}; use {', '.join(_ROLES)} and columns.")
    entries = content.get("columns")
    require(isinstance(entries, dict | None), f"In {path}, columns must be a [columns] table.")
    columns = None if entries is None else tuple(_column(*entry) for entry in entries.items())
    return Schema(**content).updated(columns=columns)


def _column(name: str, entry: object) -> Column:
    match entry:
        case "numeric":
            return Numeric(name)
        case "categorical":
            return Categorical(name)
        case list():
            return Categorical(name, tuple(dict.fromkeys(map(spelled, entry))))
        case {"min": int() | float() as low, "max": int() | float() as high} if (
            -math.inf < low < high < math.inf
        ):
            return Numeric(name, knots_between(low, high))
    raise InputError(
        f'In the schema, column {name!r} must be "numeric", "categorical", a list of categories, '
        "or { min = …, max = … } with min below max."
    )
