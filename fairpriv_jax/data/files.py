"""Reading and writing files."""

import os
import re
import warnings
import zlib
from pathlib import Path

import pandas as pd
from pandas.io.common import get_handle

from fairpriv_jax.errors import InputError, require

_DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]+$)")


def read_frame(path: Path) -> pd.DataFrame:
    """Reads a delimited UTF-8 file with a header line, gzipped or not. Every cell stays text."""
    require(path.is_file(), f"There is no file at {path}.")
    try:
        with get_handle(path, "r", encoding="utf-8-sig", compression="infer") as handle:
            header = next((line for line in handle.handle if line.strip()), "")
        require(header, f"{path} is empty.")
        delimiter = max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", header).count)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            # The header is read as a row, since pandas would rename a repeated name.
            cells = pd.read_csv(
                path,
                sep=delimiter,
                header=None,
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
            )
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8.") from error
    except (ValueError, OSError, EOFError, zlib.error, pd.errors.ParserWarning) as error:
        detail = str(error).split("C error: ")[-1].strip()
        raise InputError(
            f"Cannot read {path} as a table whose first line names the columns: {detail}"
        ) from error
    return (
        cells[1:].reset_index(drop=True).set_axis([name.strip() for name in cells.iloc[0]], axis=1)
    )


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
