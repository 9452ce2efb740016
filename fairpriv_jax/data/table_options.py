"""What a user may say about a table, as keywords, on the command line or in a schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from fairpriv_jax.keywords import Keywords, option, options_of

Names: TypeAlias = str | Sequence[str]
"""A list of names, or one string with commas between them."""

DEFAULT_MAX_ROWS = 4
_LIST = {"cli": list[str], "metavar": "A,B"}


@dataclass(frozen=True, kw_only=True)
class FileOptions(Keywords):
    decimal: Literal[".", ","] | None = option("The decimal mark, if the numbers leave it unclear.")
    names: Names | None = option("The names of the columns, for a file with no header.", **_LIST)


@dataclass(frozen=True, kw_only=True)
class TableOptions(FileOptions):
    label: str | None = option("The column to predict, with two values.", metavar="COLUMN")
    positive: object = option("The label's favourable value.", cli=str, metavar="VALUE")
    negative: object = option(
        "The label's other value. By default it is found within ε.", cli=str, metavar="VALUE"
    )
    group: Names | None = option("The column of protected groups. Several are crossed.", **_LIST)
    groups: Names | None = option(
        "The groups that the model may name. By default, common ones are found within ε.", **_LIST
    )
    privileged: object = option("The group to compare others with.", cli=str, metavar="VALUE")
    person: str | None = option(
        "The column that tells whose row it is, if a person may have several.", metavar="COLUMN"
    )
    max_rows: int | None = option(
        f"The most rows of one person that train. By default {DEFAULT_MAX_ROWS}.", metavar="K"
    )
    columns: Names | None = option("Learn from these columns alone.", **_LIST)
    exclude: Names | None = option("Do not learn from these columns.", **_LIST)
    categorical: Names | None = option("Read these columns as categories.", **_LIST)
    schema: str | Path | None = option(
        "A TOML file of public facts about the table.", cli=str, metavar="FILE"
    )
    path: str | Path | None = option("A local copy of meps, hsls or mnist.", cli=Path)

    def said(self) -> dict[str, Any]:
        """Those that are set."""
        values = {own.name: getattr(self, own.name) for own in options_of(TableOptions)}
        return {name: value for name, value in values.items() if value is not None}

    def updated(self, other: "TableOptions") -> Self:
        """`other` takes precedence. What was said of a column that it replaces is dropped."""
        stale = [
            name
            for key, names in _DEPENDENTS.items()
            if getattr(other, key) is not None and _spelled(other, key) != _spelled(self, key)
            for name in names
        ]
        changes: dict[str, Any] = dict.fromkeys(stale) | other.said()
        return replace(self, **changes)


_DEPENDENTS = {"label": ["negative"], "positive": ["negative"], "group": ["groups", "privileged"]}


def _spelled(options: TableOptions, key: str) -> str:
    value = getattr(options, key)
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
