"""`predict` beside only reading the same file with pandas."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

import fairpriv_jax
from benchmarks.scale import write_adult
from benchmarks.timing import Row, cold_and_warm, fairpriv, process


def measure() -> Iterator[Row]:
    """Predicting: seconds, as a new process and as a call"""
    with tempfile.TemporaryDirectory() as folder:
        fairpriv(folder, "train adult --out run")
        for rows in 1_000, 1_000_000:
            write_adult(path := Path(folder, "rows.csv"), rows)
            command = "predict run rows.csv --out predictions.csv"
            ours, memory = sorted(fairpriv(folder, command) for _ in range(3))[1]
            reading = "import pandas; pandas.read_csv('rows.csv')"
            peer, _ = sorted(process(folder, "-c", reading) for _ in range(3))[1]
            _, call = cold_and_warm(partial(fairpriv_jax.predict, Path(folder, "run"), path))
            _, peer_call = cold_and_warm(partial(pd.read_csv, path))
            yield {
                "rows": f"{rows:,}",
                "command": ours,
                "pandas process": peer,
                "times that": ours / peer,
                "function": call,
                "read_csv": peer_call,
                "times": call / peer_call,
                "peak GB": memory,
            }
