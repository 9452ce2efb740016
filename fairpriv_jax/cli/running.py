"""Runs a workflow for the command line: its folder, its progress and what is printed."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

import fairpriv_jax
from fairpriv_jax.cli.machines import join_cluster
from fairpriv_jax.cli.options import CLUSTER
from fairpriv_jax.progress import progress_display


def run_workflow(workflow: str, *, out: str | None, overwrite: bool, **options: Any) -> None:
    join_cluster(*(options.pop(name, None) for name in CLUSTER))
    function = getattr(fairpriv_jax, workflow)
    fresh = (f"fairpriv-{workflow}" + f"-{n}" * (n > 1) for n in itertools.count(1))
    kind = function.__annotations__["return"]
    folder = Path(out or next(n for n in fresh if not os.path.lexists(n) or kind.is_stopped(n)))
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    with progress_display() as stages:
        if workflow == "search":  # it saves as it goes
            with _resumable(kind, folder):
                result = function(stages=stages, out=folder, overwrite=overwrite, **given)
        else:
            kind.check_folder(folder, overwrite=overwrite)
            result = function(stages=stages, **given)
            result.save(folder, overwrite=overwrite)
    if not fairpriv_jax.sweeps.is_leader():
        return
    for finding in result.findings():
        say(finding)
    for name in result.FILES:
        if Path(name).parent.name == "release":
            say(f"Model: {folder / name}")
    say(f"Report (not private): {(folder / 'report.html').absolute()}")


@contextmanager
def _resumable(kind: Any, folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        if kind.is_stopped(folder):
            say(f"Finished trials are kept in {folder}. The same command resumes.", err=True)
        raise


def say(line: str, *, err: bool = False) -> None:
    """Prints one line. Control characters from a user's file do not reach the terminal."""
    typer.echo("".join(c if c.isprintable() else " " for c in line), err=err)
