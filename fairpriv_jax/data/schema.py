"""What a TOML file, or a source itself, says about a table. All of it is taken as public."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from fairpriv_jax.data.cells import spelled
from fairpriv_jax.data.reading import read_toml
from fairpriv_jax.data.table_options import TableOptions
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.keywords import options_of
from fairpriv_jax.model import Categorical, Column, Numeric
from fairpriv_jax.model.encoding import knots_between
from fairpriv_jax.pipeline.rows import Undeclared

_NOT_KEYS = {"columns", "categorical", "names", "schema", "path"}
KEYS = [own.name for own in options_of(TableOptions) if own.name not in _NOT_KEYS]


@dataclass(frozen=True)
class Schema:
    """Without `columns`, any column of the header may be a feature."""

    options: TableOptions = field(default_factory=TableOptions)
    columns: tuple[Column | Undeclared, ...] | None = None


def read_schema(path: Path) -> Schema:
    content = read_toml(path)
    entries = content.pop("columns", None)
    unknown = content.keys() - set(KEYS)
    require(not unknown, f"{path} has {listed(unknown)}; use {', '.join(KEYS)} and columns.")
    require(isinstance(entries, dict | None), f"In {path}, columns must be a [columns] table.")
    columns = None if entries is None else tuple(_column(*entry) for entry in entries.items())
    return Schema(TableOptions(**content), columns)


def _column(name: str, entry: object) -> Column | Undeclared:
    match entry:
        case "auto":
            return Undeclared(name)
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
        f'In the schema, column {name!r} must be "auto", "numeric", "categorical", a list of '
        "categories, or { min = …, max = … } with min below max."
    )
