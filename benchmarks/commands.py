"""The command line on Adult, each command in a new process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.timing import Row

COMMANDS = [
    "--help",
    "study adult",
    "diagnose adult",
    "search adult",
    "search adult --preset paper",
    "train adult",
    "predict fairpriv-train adult --out predictions.csv",
]


def measure() -> Iterator[Row]:
    """Commands from a cold start"""
    with tempfile.TemporaryDirectory() as folder:
        for command in COMMANDS:
            start = time.perf_counter()
            arguments = [sys.executable, "-m", "fairpriv_jax", *command.split()]
            quiet = subprocess.DEVNULL
            process = subprocess.Popen(arguments, cwd=folder, stdout=quiet, stderr=quiet)
            _, status, usage = os.wait4(process.pid, 0)
            if status != 0:
                raise RuntimeError(f"fairpriv {command} failed")
            yield {
                "command": f"`fairpriv {command.split(' --out')[0]}`",
                "seconds": time.perf_counter() - start,
                "peak GB": usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6),
            }
