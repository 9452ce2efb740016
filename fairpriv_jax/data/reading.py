"""Reading files. Arrow parses delimited text and Parquet, and calamine parses workbooks."""

import codecs
import csv
import io
import math
import tomllib
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError, CellError, SheetTypeEnum, load_workbook

from fairpriv_jax.data import limits
from fairpriv_jax.data.cells import unpadded
from fairpriv_jax.data.limits import check_bytes, check_row_bytes, check_size
from fairpriv_jax.data.quotes import (
    count_breaks,
    refuse_endless_quote,
    refuse_quote_at_top,
    refuse_stray_quotes,
)
from fairpriv_jax.errors import InputError, listed, require

Notes = list[str]
"""What a user should be told about how their table was read."""

_DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also turn up in numbers and text
_BLANK = f' "\r\n{_DELIMITERS}'
_BLOCK_BYTES = 2**22  # Arrow needs a block to hold the longest row
_LONG_ROW = "straddling object"  # Arrow's words for a row that no block holds
_OPENING_ROWS = 50  # these settle the delimiter and the header


def read_frame(path: Path, names: Sequence[str] | None = None) -> tuple[pd.DataFrame, Notes]:
    """Reads the format that the suffix names. Any unknown suffix is delimited UTF-8 text.

    With `names` for its columns, the file has no header, and every row is data.
    """
    require(path.stat().st_size, f"{path} is empty.")
    match path.suffix.lower():
        case ".parquet" | ".pq":
            form, read = "Parquet", _read_parquet
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            form, read = "a workbook", _read_workbook
        case _:
            form, read = "UTF-8 CSV", _read_delimited
    try:
        return read(path, names)
    except InputError:
        raise
    except (ValueError, OSError, zipfile.BadZipFile, CalamineError, pa.ArrowException) as error:
        detail = " ".join(str(error).split())[:150]
        raise InputError(f"Cannot read {path} as {form}: {detail}") from error


def read_toml(path: Path) -> dict[str, Any]:
    require(path.is_file(), f"There is no file at {path}.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from error


def _read_parquet(path: Path, names: Sequence[str] | None) -> tuple[pd.DataFrame, Notes]:
    from pyarrow.parquet import ParquetFile  # slow to import

    require(names is None, f"{path} is Parquet, which names its own columns; leave out --names.")
    with ParquetFile(path) as file:
        check_size(file.metadata.num_rows, len(file.schema_arrow))
        parts = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
        check_bytes(sum(part.total_byte_size for part in parts))
        for part in parts:
            check_row_bytes(part.total_byte_size / max(part.num_rows, 1))
        # By default, one null would turn a column of long codes into rounded floats.
        exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
        frame = file.read().to_pandas(types_mapper=exact.get)
    return frame.reset_index(drop=not any(frame.index.names)), []


def _read_workbook(path: Path, names: Sequence[str] | None) -> tuple[pd.DataFrame, Notes]:
    if zipfile.is_zipfile(path):  # all but .xls, which is not compressed
        with zipfile.ZipFile(path) as archive:
            check_bytes(sum(member.file_size for member in archive.infolist()))
    with load_workbook(path) as book:
        sheets = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
        require(sheets, f"{path} has no sheet of cells.")
        sheet = book.get_sheet_by_name(sheets[0], load_merged_cells=False)
    require(
        sheet.start, f"The first sheet of {path}, {sheets[0]!r}, is empty; put the table first."
    )
    check_size(sheet.height - _OPENING_ROWS, sheet.width)
    rows = [list(map(_plain_cell, row)) for row in sheet.to_python(preserve_errors=True)]
    rows_above = sheet.start[0] if sheet.start else 0
    header, notes = (0, []) if names else _find_header(rows[:_OPENING_ROWS], path, rows_above)
    if sheets[1:]:
        notes.append(f"Only the sheet {sheets[0]!r} was read, and not {listed(sheets[1:])}.")
    return _named(pd.DataFrame(rows[header:], dtype=object), names, path), notes


def _plain_cell(cell: object) -> object:
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    if isinstance(cell, CellError):
        return cell.value
    if type(cell) is date:
        return datetime(cell.year, cell.month, cell.day)
    return cell


def _read_delimited(path: Path, names: Sequence[str] | None) -> tuple[pd.DataFrame, Notes]:
    """Every cell stays text."""
    check_bytes(path.stat().st_size)
    opening = _start_of(path, _BLOCK_BYTES).decode(errors="replace")
    require(
        "\0" not in opening,
        f'{path} has NUL bytes, so it is not UTF-8 text. Save it as "CSV UTF-8", or end its name '
        "in .gz, .xlsx or .parquet if it is one of those.",
    )
    lines = list(islice(io.StringIO(opening, newline=""), _OPENING_ROWS))
    check_row_bytes(max(map(len, lines), default=0))
    splits = {delimiter: _split(lines, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(_DELIMITERS, key=lambda d: _rows_of_one_width(list(splits[d].values())))
    if not _rows_of_one_width(list(splits[delimiter].values())):  # a stray quote may hide them all
        delimiter = max(_DELIMITERS, key="".join(lines[:1]).count)
    rows = list(splits[delimiter].values())
    if names is None:
        header, notes = _find_header(rows, path)
    else:
        header, notes = next((i for i, row in enumerate(rows) if row), 0), []
        require(any(rows), f"{path} is empty, or has no row near its top.")
    starts = [0, *splits[delimiter]]
    refuse_quote_at_top(lines, starts[: header + 2], delimiter, path)
    check_size(0, len(rows[header]))
    cells = _parse(path, delimiter, starts[header], len(rows[header]))
    frame = _named(cells, names, path)
    frame.attrs["delimiter"] = delimiter
    return frame, notes


def _parse(path: Path, delimiter: str, skipped_lines: int, width: int) -> pd.DataFrame:
    """Block by block, so that a file past a limit is not read to its end."""
    batches: list[pa.RecordBatch] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.strip(_BLANK):
            return "skip"
        ragged.append(row)
        return "error"

    options = (
        pyarrow.csv.ReadOptions(
            use_threads=False,  # one thread can tell which row is at fault
            block_size=_BLOCK_BYTES,
            skip_rows=skipped_lines,
            autogenerate_column_names=True,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
        ),
        pyarrow.csv.ConvertOptions(
            column_types={f"f{i}": pa.large_string() for i in range(width)},
            null_values=["", "?"],
            strings_can_be_null=True,
        ),
    )
    rows, has_breaks, scout = 0, False, _measured_blocks(path)
    next(islice(scout, 2, None), None)  # it stays ahead of Arrow
    try:
        for batch in pyarrow.csv.open_csv(path, *options):
            next(scout, None)
            batches.append(batch)
            rows += len(batch)
            check_size(rows - 1, width)
            text, row_bytes = _contents(batch)
            has_breaks = has_breaks or b"\n" in text or b"\r" in text
            if row_bytes.max(initial=0) > limits.MOST_ROW_BYTES:
                raise pa.ArrowInvalid(_LONG_ROW)
    except pa.ArrowInvalid as error:
        text = _start_of(path, (len(batches) + 3) * _BLOCK_BYTES)
        refuse_endless_quote(text, delimiter, path)
        if ragged:
            raise _ragged(ragged[0], text, path) from error
        if _LONG_ROW in str(error):
            check_row_bytes(math.inf)
        raise
    cells = pa.Table.from_batches(batches).to_pandas()
    if has_breaks:
        refuse_stray_quotes(_start_of(path), delimiter, cells, path)
    return cells


def _measured_blocks(path: Path) -> Iterator[None]:
    """Limits the bytes and lines, pausing after each block that is not blank.

    Arrow would pass over any amount of blank lines without a word.
    """
    size = lines = 0
    with pa.input_stream(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            size += len(block)
            lines += block.count(b"\n") or block.count(b"\r")
            check_bytes(size)
            check_size(lines - _OPENING_ROWS, columns=1)
            if block.lstrip(_BLANK.encode()):
                yield


def _contents(batch: pa.RecordBatch) -> tuple[bytes, np.ndarray]:
    """The text of all its cells, and the bytes in each row."""
    cells = pa.concat_arrays(batch.columns)
    _, offsets, text = cells.buffers()
    lengths = np.diff(np.frombuffer(offsets, np.int64, len(cells) + 1))
    return text.to_pybytes(), lengths.reshape(batch.num_columns, -1).sum(axis=0)


def _ragged(row: pyarrow.csv.InvalidRow, text: bytes, path: Path) -> InputError:
    own = row.text.encode()
    remedy = "Mend that row, or remove any title above the header."
    if count_breaks(own):
        line = 1 + count_breaks(text.partition(own)[0])
        remedy = f"A quote on line {line} is not closed there; remove the quote, or close it."
    return InputError(
        f"Cannot read {path}: Row #{row.number}: Expected {row.expected_columns} columns, got "
        f"{row.actual_columns}: {row.text[:60]!r}. {remedy}"
    )


def _start_of(path: Path, size: int | None = None) -> bytes:
    with pa.input_stream(path) as stream:
        return stream.read(size).removeprefix(codecs.BOM_UTF8)


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Each row's cells, by the line on which it ends."""
    reader, rows = csv.reader(lines, delimiter=delimiter), {}
    with suppress(csv.Error):  # a cell too long, under a delimiter that is not the file's
        for row in reader:
            rows[reader.line_num] = row
    return rows


def _rows_of_one_width(rows: list[list[str]]) -> int:
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)


def _find_header(
    rows: Sequence[Sequence[object]], path: Path, rows_above: int = 0
) -> tuple[int, Notes]:
    """The first row with over half as many filled cells as the fullest. A title has fewer."""
    filled = [sum(bool(str(cell).strip()) for cell in row) for row in rows]
    require(any(filled), f"{path} is empty, or has no header near its top.")
    check_size(0, max(filled))
    header = next(i for i, count in enumerate(filled) if count > max(filled) / 2)
    if not any(filled[:header]):
        return header, []
    row = rows_above + header + 1
    return header, [
        f"The column names are taken from row {row}, and the text above it is left out."
    ]


def _named(cells: pd.DataFrame, names: Sequence[str] | None, path: Path) -> pd.DataFrame:
    """The header is read as a row, so that a repeated name is kept as it is."""
    if names is None:
        names = [unpadded(str(name)) for name in cells.iloc[0].fillna("")]
        cells = cells[1:].reset_index(drop=True)
    require(
        len(names) == cells.shape[1],
        f"{path} has {cells.shape[1]:,} columns, but --names gives {len(names):,}; name each one.",
    )
    return cells.set_axis(list(names), axis=1)
