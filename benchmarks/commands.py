"""Each workflow through the command line, and again as a function."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.scale import write_adult
from benchmarks.timing import Row, fairpriv, process

_SIZES = {"small.csv": 2_000, "large.csv": 488_420}
_ROLES = {"label": "income", "positive": ">50K", "group": "sex"}
_JOBS = {"train": {}, "diagnose": {}, "search": {"trials": 24}, "study": {}}

_COMMAND_THEN_FUNCTION = """
import contextlib, json, pathlib, sys, time
start = time.perf_counter()
import fairpriv_jax.cli
job, data, options = json.loads(sys.argv.pop())
with contextlib.suppress(SystemExit):
    fairpriv_jax.cli.main()
middle = time.perf_counter()
getattr(fairpriv_jax, job)(data, **options)
pathlib.Path("seconds").write_text(json.dumps([middle - start, time.perf_counter() - middle]))
"""


def measure() -> Iterator[Row]:
    """Workflows: seconds for a first command, a second with JAX's cache, and then a call"""
    for job, given in _JOBS.items():
        for data in ["adult"] if job == "study" else ["small.csv", "adult", "large.csv"]:
            with tempfile.TemporaryDirectory() as folder:
                options = given | (_ROLES if data in _SIZES else {})
                if data in _SIZES:
                    write_adult(Path(folder, data), _SIZES[data])
                words = [job, data, *(f"--{name}={value}" for name, value in options.items())]
                cold, memory = fairpriv(folder, " ".join(words))
                process(
                    folder, "-c", _COMMAND_THEN_FUNCTION, *words, json.dumps([job, data, options])
                )
                cached, function = json.loads(Path(folder, "seconds").read_text())
            yield {
                "job": " ".join([job, *(f"--{name} {value}" for name, value in given.items())]),
                "rows": f"{_SIZES[data]:,}" if data in _SIZES else "Adult",
                "cold": cold,
                "cached": cached,
                "function": function,
                "peak GB": memory,
            }
