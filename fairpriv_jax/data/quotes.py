"""Tells a cell that really has several lines from rows that a stray quote has swallowed."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import mode

import pandas as pd

from fairpriv_jax.data import limits
from fairpriv_jax.errors import InputError

_SAMPLE_ROWS = 2_000  # these show what each column usually holds
_SURELY_ROWS = 4  # this many lines of the table's width are no coincidence
_SEAM = b"\0"
_SWALLOWS = "is not closed on that line, and swallows rows"


def refuse_stray_quotes(text: bytes, delimiter: str, cells: pd.DataFrame, path: Path) -> None:
    """`cells` are the rows that `text` was read as."""
    usual = [_usual_shapes(column) for _, column in cells[:_SAMPLE_ROWS].items()]
    for cell, breaks in _cells_with_breaks(text, delimiter):
        if not cell["end"] or _holds_rows(cell["text"], delimiter, usual):
            raise _stray_quote(path, *_place(cell, breaks), _SWALLOWS)


def refuse_endless_quote(text: bytes, delimiter: str, path: Path) -> None:
    """`text` is the start of a file, as far as a row that is too long."""
    for cell, breaks in _cells_with_breaks(text, delimiter):
        if cell.end() - cell.start() > limits.MOST_ROW_BYTES:
            fault = f"is not closed within a row's limit of {limits.MOST_ROW_BYTES:,} bytes"
            raise _stray_quote(path, *_place(cell, breaks), fault)


def refuse_quote_at_top(lines: list[str], starts: list[int], delimiter: str, path: Path) -> None:
    """Checks the titles and the header, which lie between `starts` in the opening `lines`."""
    counts = [line.count(delimiter) for line in lines]
    usual = mode([count for count in counts if count] or [-1])
    for row, (start, end) in enumerate(pairwise(starts), 1):
        if end - start > 1 and counts[start] == counts[start + 1] == usual:
            raise _stray_quote(path, row, start + 1, _SWALLOWS)


def count_breaks(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _cells_with_breaks(text: bytes, delimiter: str) -> Iterator[tuple[re.Match[bytes], int]]:
    """Each quoted cell that has line breaks, and how many the earlier ones have.

    Its `end` is missing unless a quote closes it at the end of the cell.
    """
    edge = re.escape(delimiter) + r"\r\n"
    opening = rf'"(?<![^{edge}]")'
    pattern = rf'{opening}(?P<text>[^"]*+(?:""[^"]*+)*+)(?:(?P<end>" *(?![^{edge}]))|"?)'
    breaks = 0
    for cell in re.finditer(pattern.encode(), text):
        if b"\n" in (inside := cell["text"]) or b"\r" in inside:
            yield cell, breaks
            breaks += count_breaks(inside)


def _holds_rows(text: bytes, delimiter: str, usual: Sequence[set[str]]) -> bool:
    """Whether a cell's lines are as wide as the table, and hold what its columns hold."""
    if text.count(delimiter.encode()) < len(usual) - 1:
        return False
    # The first line would be the end of a row and the last line a start, which make one row.
    first, *middle, last = re.split(rb"\r\n?|\n", text)
    lines = [line for line in (*middle, last + _SEAM + first) if line.strip()]
    split = [line.decode(errors="replace").split(delimiter) for line in lines]
    rows = [row for row in split if len(row) == len(usual)]
    if 2 * len(rows) < len(lines):
        return False
    fits = [
        _shape(value) in shapes
        for row in rows[:_SURELY_ROWS]
        for value, shapes in zip(row, usual, strict=True)
        if shapes and value.strip() and _SEAM.decode() not in value
    ]
    return len(rows) >= _SURELY_ROWS or not fits or 2 * sum(fits) > len(fits)


def _usual_shapes(column: pd.Series) -> set[str]:
    """Empty for free text, in which a new value says nothing."""
    values = column.dropna().tolist()
    shapes = set(map(_shape, set(values)))
    return shapes if 2 * len(shapes) < len(values) else set()


def _shape(value: str) -> str:
    """All numbers have one shape."""
    return re.sub(r"-?\d[\d.,]*", "0", value.strip())


def _place(cell: re.Match[bytes], breaks: int) -> tuple[int, int]:
    """Its row in a spreadsheet, and its line in an editor."""
    line = 1 + count_breaks(cell.string[: cell.start()])
    return line - breaks, line


def _stray_quote(path: Path, row: int, line: int, fault: str) -> InputError:
    return InputError(
        f"Row {row} of {path} (line {line}) has a quote that {fault}. Remove it, or close it."
    )
