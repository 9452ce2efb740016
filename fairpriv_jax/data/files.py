"""Reading and writing files."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from fairpriv_jax.errors import InputError, require

MOST_COLUMNS = 2000
_DELIMITERS = ",;\t|"
_BLOCK_BYTES = 2**22
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


def read_frame(path: Path) -> pd.DataFrame:
    """Reads a delimited UTF-8 file with a header line, gzipped or not. Every cell stays text."""
    try:
        with pa.input_stream(path) as stream:
            start = stream.read(_BLOCK_BYTES).decode(errors="replace")
        header = next(iter(start.strip("\ufeff \r\n").splitlines()), "")
        delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", header).count)
        # The header is read as a row, so that a repeated name is kept as it is.
        table = csv.read_csv(
            path,
            csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, autogenerate_column_names=True
            ),
            csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            csv.ConvertOptions(column_types={f"f{i}": pa.string() for i in range(MOST_COLUMNS)}),
        )
    except (ValueError, OSError) as error:
        detail = str(error).removeprefix("CSV parse error: ")[:150]
        raise InputError(f"Cannot read {path} as UTF-8 CSV with a header line: {detail}") from error
    cells = table.to_pandas().astype(str)
    for _, column in cells.items():
        broken = column[column.str.contains("\n", regex=False)]
        swallowed = broken.index[broken.str.count(re.escape(delimiter)) >= cells.shape[1] - 1]
        require(
            swallowed.empty, f"Row {swallowed.min() + 1} of {path} has a quote that is not closed."
        )
    names = [name.strip() for name in cells.iloc[0]]
    return cells[1:].reset_index(drop=True).set_axis(names, axis=1)


def read_toml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"There is no file at {path}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from error


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which an apostrophe stops a spreadsheet from running any text as a formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        risky = [v for v in frame[name].unique() if isinstance(v, str) and _FORMULA.match(v)]
        escaped[name] = frame[name].replace({v: f"'{v}" for v in risky})
    return escaped.to_csv(index=False, lineterminator="\n")


def write_text(path: Path, text: str) -> None:
    """Writes the whole file or, on any failure, leaves what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
