"""Clocks and output shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable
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
