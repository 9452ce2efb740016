"""Writing files."""

import os
import re
from pathlib import Path

import pandas as pd

_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*$)")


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
