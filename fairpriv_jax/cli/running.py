"""Runs a workflow for the command line: its folder, its progress and what is printed."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import typer

import fairpriv_jax
from fairpriv_jax.bars import progress_display
from fairpriv_jax.cli.machines import join_cluster
from fairpriv_jax.cli.parameters import ClusterOptions
from fairpriv_jax.folders import Folder, FolderInUseError, holding, is_mid_swap
from fairpriv_jax.keywords import options_of


def run_workflow(
    workflow: str, data: str, out: Path | None, overwrite: bool, given: dict[str, Any]
) -> None:
    from fairpriv_jax.workflows.cluster import held_by_leader

    cluster = [own.name for own in options_of(ClusterOptions) if own.name in given]
    join_cluster(ClusterOptions(**{name: given.pop(name) for name in cluster}))
    function = getattr(fairpriv_jax, workflow)
    kind = function.__annotations__["return"]
    hold = holding(out) if out else _holding_default(workflow, kind)
    with held_by_leader(hold) as folder, progress_display() as display:
        if workflow == "search":  # it saves as it goes
            with _resumable(kind, folder.path):
                result = function(data, progress=display, out=folder, overwrite=overwrite, **given)
        else:
            kind.check_folder(folder, overwrite=overwrite)
            result = function(data, progress=display, **given)
            result.save(folder, overwrite=overwrite)
    if not fairpriv_jax.sweeps.is_leader():
        return
    for finding in result.findings():
        say(finding)
    for name in result.FILES:
        if Path(name).parent.name == "release":
            say(f"Model: {folder.path / name}")
    say(f"Report (not private): {(folder.path / 'report.html').absolute()}")


@contextmanager
def _holding_default(workflow: str, kind: Any) -> Iterator[Folder]:
    """The first numbered folder that no other run holds, and that is new or can be resumed."""

    def is_free(path: Path) -> bool:
        return not os.path.lexists(path) or kind.is_stopped(path)

    numbered = (f"fairpriv-{workflow}-{number}" for number in itertools.count(2))
    for path in map(Path, itertools.chain([f"fairpriv-{workflow}"], numbered)):
        if not (is_free(path) or is_mid_swap(path)):
            continue
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(holding(path))
            except FolderInUseError:
                continue
            if is_free(path):  # now that nothing else can change it
                yield folder
                return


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
