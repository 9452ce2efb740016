"""Shows progress on standard error: bars on a terminal or in a notebook, and lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fairpriv_jax.progress import Display, Progress

_MOST_LINES = 20  # for each stage


@contextmanager
def progress_display() -> Iterator[Display]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, TimeElapsedColumn
    from rich.progress import Progress as Bars

    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Bars(*columns, console=console)

    def stage(name: str) -> Progress:
        if not (console.is_terminal or console.is_jupyter):
            return _lines(name)
        bars.start()
        task = bars.add_task(name, total=None)
        return lambda done, total: bars.update(task, completed=done, total=total)

    try:
        yield stage
    finally:
        if bars.live.is_started:
            bars.stop()


def _lines(name: str) -> Progress:
    shown = set()

    def show(done: int, total: int) -> None:
        if (mark := (done * _MOST_LINES // max(total, 1), total)) not in shown:
            shown.add(mark)
            print(f"{name}: {done}/{total}", file=sys.stderr, flush=True)

    return show
