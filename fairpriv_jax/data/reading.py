"""Reading files. Arrow parses delimited text and Parquet, and calamine parses workbooks."""

import csv
import io
import tomllib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError

from fairpriv_jax.data.cells import unpadded
from fairpriv_jax.data.limits import check_size
from fairpriv_jax.errors import InputError, require

Notes = list[str]
"""What a user should be told about how their table was read."""

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also turn up in numbers and text
_BLOCK_BYTES = 2**22
_OPENING_ROWS = 50  # these settle the delimiter and the header


def read_frame(path: Path) -> tuple[pd.DataFrame, Notes]:
    """Reads the format that the suffix names. Any unknown suffix is delimited UTF-8 text."""
    require(path.stat().st_size, f"{path} is empty.")
    match path.suffix.lower():
        case ".parquet" | ".pq":
            form, read = "Parquet", _read_parquet
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            form, read = "a workbook", _read_workbook
        case _:
            form, read = "UTF-8 CSV with a header line", _read_delimited
    try:
        return read(path)
    except InputError:
        raise
    except (ValueError, OSError, csv.Error, CalamineError, pa.ArrowException) as error:
        detail = str(error).removeprefix("CSV parse error: ")[:150]
        if "Expected" in detail:
            detail += ". Mend that row, or remove any title above the header."
        raise InputError(f"Cannot read {path} as {form}: {detail}") from error


def read_toml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"There is no file at {path}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from error


def _read_parquet(path: Path) -> tuple[pd.DataFrame, Notes]:
    from pyarrow.parquet import ParquetFile  # slow to import

    with ParquetFile(path) as file:
        check_size(file.metadata.num_rows, len(file.schema_arrow))
        frame = file.read().to_pandas()
    return frame.reset_index(drop=not any(frame.index.names)), []


def _read_workbook(path: Path) -> tuple[pd.DataFrame, Notes]:
    with pd.ExcelFile(path, engine="calamine") as book:
        cells = pd.read_excel(book, header=None, dtype=object, na_filter=False)
        sheets = book.sheet_names
    header, notes = _find_header(cells[:_OPENING_ROWS].to_numpy().tolist(), path)
    if len(sheets) > 1:
        notes.append(f"Only {sheets[0]!r}, the first of {len(sheets)} sheets, was read.")
    return _under_header(cells[header:]), notes


def _read_delimited(path: Path) -> tuple[pd.DataFrame, Notes]:
    """Every cell stays text."""
    stream = pa.input_stream(path)
    blocks = [stream.read(_BLOCK_BYTES)]
    opening = blocks[0].decode("utf-8-sig", errors="replace")
    require(
        "\0" not in opening,
        f'{path} is not UTF-8 text. Save it as "CSV UTF-8", or end its name in '
        ".gz, .xlsx or .parquet if it is one of those.",
    )
    lines = list(islice(io.StringIO(opening, newline=""), _OPENING_ROWS))
    splits = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lambda d: _rows_of_one_width(list(splits[d].values())))
    header, notes = _find_header(list(splits[delimiter].values()), path)
    skipped, first_row = [0, *splits[delimiter]][header], list(splits[delimiter].values())[header]
    count = blocks[0].count(b"\n") - skipped - 1
    with stream:
        while block := stream.read(_BLOCK_BYTES):
            blocks.append(block)
            check_size(count := count + block.count(b"\n"), len(first_row))
    text = pa.py_buffer(b"".join(blocks))
    del blocks

    def parsed(use_threads: bool) -> pd.DataFrame:
        """The header is read as a row, so that a repeated name is kept as it is."""
        return pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(
                use_threads=use_threads,
                block_size=_BLOCK_BYTES,
                skip_rows=skipped,
                autogenerate_column_names=True,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                invalid_row_handler=None if use_threads else _skip_if_blank,
            ),
            pyarrow.csv.ConvertOptions(
                column_types={f"f{i}": pa.large_string() for i in range(len(first_row))},
                null_values=["", "?"],
                strings_can_be_null=True,
            ),
        ).to_pandas()

    try:
        cells = parsed(use_threads=True)
    except pa.ArrowInvalid:  # one thread can tell which row it is
        cells = parsed(use_threads=False)
    if len(cells) != count + 1 + (text[-1] != ord("\n")):  # some row is not one line
        _refuse_open_quotes(cells, delimiter, path)
    frame = _under_header(cells)
    frame.attrs["delimiter"] = delimiter
    return frame, notes


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(f' "{_DELIMITERS}') else "skip"


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Each row's cells, by the line on which it ends."""
    reader, rows = csv.reader(lines, delimiter=delimiter), {}
    with suppress(csv.Error):  # a cell too long, under a delimiter that is not the file's
        for row in reader:
            rows[reader.line_num] = row
    return rows


def _rows_of_one_width(rows: list[list[str]]) -> int:
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _find_header(rows: Sequence[Sequence[object]], path: Path) -> tuple[int, Notes]:
    """The first row with over half as many filled cells as the fullest. A title has fewer."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    require(any(filled), f"{path} is empty, or has no header near its top.")
    check_size(0, max(filled))
    header = next(i for i, count in enumerate(filled) if count > max(filled) / 2)
    title = f"The column names are taken from row {header + 1}, and the text above it is left out."
    return header, [title] * any(filled[:header])


def _under_header(cells: pd.DataFrame) -> pd.DataFrame:
    names = [unpadded(str(name)) for name in cells.iloc[0].fillna("")]
    return cells[1:].reset_index(drop=True).set_axis(names, axis=1)


def _refuse_open_quotes(cells: pd.DataFrame, delimiter: str, path: Path) -> None:
    """A quote that is not closed swallows whole rows into one cell."""
    for _, column in cells.items():
        broken = column[column.str.contains("\n", regex=False)]
        swallowed = broken.index[broken.str.count(f"[{delimiter}]") >= cells.shape[1] - 1]
        require(
            swallowed.empty or _is_strictly_quoted(path, delimiter),
            f"Row {swallowed.min() + 1} of {path} has a quote that is not closed.",
        )


def _is_strictly_quoted(path: Path, delimiter: str) -> bool:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig", newline="") as text:
        try:
            return all(
                row is not None for row in csv.reader(text, delimiter=delimiter, strict=True)
            )
        except csv.Error:
            return False
