"""Clocks and output shared by the benchmarks."""

import ctypes
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax

Row = dict[str, Any]


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - start


def cold_and_warm(work: Callable[[], Any], repeats: int = 3) -> tuple[float, float]:
    """The first call, which includes compiling, and the median of the next few."""
    return seconds(work), statistics.median(seconds(work) for _ in range(repeats))


def working_megabytes(compiled: Any, *arguments: Any) -> float:
    """What XLA allocates for a jitted function, beyond its arguments."""
    return compiled.lower(*arguments).compile().memory_analysis().temp_size_in_bytes / 1e6


def added_megabytes(work: Callable[[], Any]) -> float:
    """How far one more call raises this process's resident memory at its peak. Linux only."""

    def kilobytes(name: str) -> int:
        return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    if sys.platform != "linux":
        return math.nan
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before = kilobytes("VmRSS")
    jax.block_until_ready(work())
    return (kilobytes("VmHWM") - before) / 1e3


def process(folder: str, *arguments: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of a new Python process, whose cache is in `folder`."""
    environment = os.environ | {"FAIRPRIV_CACHE": os.path.join(folder, "cache")}
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            [sys.executable, *arguments], cwd=folder, env=environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            log.seek(0)
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{log.read()}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def fairpriv(folder: str, command: str) -> tuple[float, float]:
    return process(folder, "-m", "fairpriv_jax", *command.split())


def show(title: str, rows: Iterable[Row]) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    print(f"\n{title}\n", flush=True)
    for index, row in enumerate(rows):
        if index == 0:
            print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
        print("| " + " | ".join(map(_cell, row.values())) + " |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
