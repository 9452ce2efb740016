"""Each workflow through the command line, and again as a function in the same process."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.scale import ROLES, write_adult
from benchmarks.timing import Row, fairpriv, process

_SIZES = {"small.csv": 2_000, "large.csv": 488_420}
_TWICE = """
import time, fairpriv_jax
roles = dict(label="income", positive=">50K", group="sex") if {data!r} != "adult" else dict()
for _ in range(2):
    start = time.perf_counter()
    fairpriv_jax.{job}({data!r}, **roles)
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def measure() -> Iterator[Row]:
    """Workflows: seconds for a first command, a second with JAX's cache, and a second call"""
    for job in "train", "diagnose", "search", "study":
        for data in ["adult"] if job == "study" else ["small.csv", "adult", "large.csv"]:
            with tempfile.TemporaryDirectory() as folder:
                command = f"{job} {data}"
                if data in _SIZES:
                    write_adult(Path(folder, data), _SIZES[data])
                    command += f" {ROLES}"
                (cold, memory), (cached, _) = fairpriv(folder, command), fairpriv(folder, command)
                process(folder, "-c", _TWICE.format(job=job, data=data))
                yield {
                    "job": job,
                    "rows": f"{_SIZES[data]:,}" if data in _SIZES else "Adult",
                    "cold": cold,
                    "cached": cached,
                    "function": float(Path(folder, "seconds").read_text()),
                    "peak GB": memory,
                }
