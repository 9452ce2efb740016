"""Writing files."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax.files import replacing

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which an apostrophe stops a spreadsheet from running any text as a formula."""
    escaped = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if risky := [v for v in frame[name].unique() if isinstance(v, str) and _FORMULA.match(v)]:
            escaped[name] = frame[name].replace({v: f"'{v}" for v in risky})
    return escaped.to_csv(index=False, lineterminator="\n")


def column_to_csv(column: pd.Series) -> str:
    """The same for one long column of few values, each of which is formatted only once."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    header = to_csv(column[:0].to_frame())
    lines = [
        to_csv(pd.DataFrame({column.name: distinct[[i]]}))[len(header) :]
        for i in range(len(distinct))
    ]
    return header + "".join(np.array(lines, object)[codes].tolist())


def write_text(path: Path, text: str) -> None:
    """Writes the whole file or, on any failure, leaves what was there."""
    with replacing(path) as file:
        file.write(text.encode())
