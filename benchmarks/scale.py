"""`train` on larger and larger files, with no schema."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import Row, fairpriv
from fairpriv_jax import data

ROLES = "--label income --positive >50K --group sex"


def write_adult(path: Path, rows: int) -> None:
    """Adult's rows, drawn with replacement, a block at a time."""
    adult = pa.Table.from_pandas(data.load("adult").frame, preserve_index=False)
    drawn = np.random.default_rng(0).integers(len(adult), size=rows)
    with path.open("wb") as file:
        for start in range(0, rows, 100_000):
            plain = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(adult.take(drawn[start : start + 100_000]), file, plain)


def measure() -> Iterator[Row]:
    """Training on Adult's 15 columns, from a cold start"""
    for rows in 48_842, 488_420, 5_000_000:
        with tempfile.TemporaryDirectory() as folder:
            write_adult(Path(folder, "rows.csv"), rows)
            time, memory = fairpriv(folder, f"train rows.csv {ROLES}")
        yield {"rows": f"{rows:,}", "seconds": time, "peak GB": memory}
