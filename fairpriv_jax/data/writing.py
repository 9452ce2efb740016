"""Writing files."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairpriv_jax.files import replacing

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which an apostrophe stops a spreadsheet from running any text as a formula."""
    escaped = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        if risky := [v for v in frame[name].unique() if isinstance(v, str) and _FORMULA.match(v)]:
            escaped[name] = frame[name].replace({v: f"'{v}" for v in risky})
    return escaped.to_csv(index=False, lineterminator="\n")


def long_csv(frame: pd.DataFrame) -> str:
    """The same for many rows, in which only a `probability` has many values."""
    comma, newline, nothing = (pa.scalar(text, pa.large_string()) for text in (",", "\n", ""))
    cells = pc.binary_join_element_wise(*(_cells(column) for _, column in frame.items()), comma)
    lines = pc.binary_join_element_wise(cells, nothing, newline)
    whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), nothing)
    return to_csv(frame[:0]) + whole[0].as_py()


def _cells(column: pd.Series) -> pa.Array:
    """Each of a few values is formatted only once."""
    if column.name == "probability":
        return pa.array(column.astype("float32")).cast(pa.large_string()).fill_null("")
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    texts = (to_csv(pd.DataFrame({"_": distinct[[i]]})) for i in range(len(distinct)))
    return pa.array([text[2:-1] for text in texts], pa.large_string()).take(codes)


def write_text(path: Path, text: str) -> None:
    """Writes the whole file or, on any failure, leaves what was there."""
    with replacing(path) as file:
        file.write(text.encode())
