"""Refuses a table whose header is really its first row, which a model would publish."""

import re

import pandas as pd

from fairpriv_jax.data.cells import as_names, spelled
from fairpriv_jax.errors import require

_SAMPLE = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?(\.\d+)?", re.IGNORECASE)


def require_header(frame: pd.DataFrame, label: pd.Series) -> None:
    """The sign is a label that is named after one of its own values.

    A column `spam` of spam and ham is allowed where a word heads a column of numbers, and no other
    column looks like its name.
    """
    names = list(map(str, frame.columns))
    if names == list(map(str, range(len(names)))) or not _holds_its_name(label):
        return
    others = [column for name, column in frame[:_SAMPLE].items() if str(name) != label.name]
    numeric = [column for column in others if _holds_numbers(column)]
    alike = any(map(_holds_its_name, others)) or any(
        _NUMBER.fullmatch(str(c.name)) for c in numeric
    )
    require(
        not alike
        and any(len(str(column.name)) > 4 or str(column.name).isalpha() for column in numeric),
        f"The table seems to have no header: the label's name {label.name!r} is one of its values, "
        "and a model would publish that first row as its column names. Name the columns with "
        "--names A,B,C, or rename the label if this is the header.",
    )


def _holds_its_name(column: pd.Series) -> bool:
    name = spelled(column.name).casefold()
    # pandas numbers a repeated name, as in yes.1
    return not {name, re.sub(r"\.\d+$", "", name)}.isdisjoint(as_names(column).folded().names)


def _holds_numbers(column: pd.Series) -> bool:
    names = as_names(column).names
    return 2 * sum(bool(_NUMBER.fullmatch(name)) for name in names) > len(names)
