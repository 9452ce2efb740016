"""Turns a workflow's options into a command's, and defines those of the command line alone."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fairpriv_jax.data.table_options import TableOptions
from fairpriv_jax.keywords import option, options_of

Data = Annotated[
    str, typer.Argument(help="A CSV, TSV, Parquet or Excel file, or adult, meps, hsls or mnist.")
]
Out = Annotated[
    Path | None, typer.Option(help="The folder for results. By default, a new one is made here.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are in --out.")]


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    distributed: bool = option("Share the work among Slurm's or MPI's tasks.", False)
    coordinator: str | None = option("Or by hand: where process 0 listens.", metavar="HOST:PORT")
    processes: int | None = option("How many there are.", min=1)
    process_id: int | None = option("Which one this is, from 0.", min=0)


_PANELS = {
    own.name: panel
    for kind, panel in ((TableOptions, "The table"), (ClusterOptions, "Several hosts"))
    for own in options_of(kind)
}


def with_options(*kinds: type) -> Callable[[Callable], Callable]:
    """Gives a command these dataclasses' options. Its `**given` gets those that the user typed."""
    added = [_parameter(own) for kind in kinds for own in options_of(kind) if _type(own)]

    def extend(command: Callable) -> Callable:
        *own, _ = inspect.signature(command).parameters.values()

        def extended(context: typer.Context, **values: Any) -> None:
            for name in (parameter.name for parameter in added):
                source = context.get_parameter_source(name)
                if source is None or source.name == "DEFAULT":
                    del values[name]
            command(**values)

        context = inspect.Parameter(
            "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
        )
        extended.__name__, extended.__doc__ = command.__name__, command.__doc__
        extended.__signature__ = inspect.Signature([context, *own, *added])  # type: ignore[attr-defined]
        return extended

    return extend


def _type(own: Field) -> Any:
    return own.type if own.metadata["cli"] is MISSING else own.metadata["cli"]


def _parameter(own: Field) -> inspect.Parameter:
    described = typer.Option(
        f"--{own.name.replace('_', '-')}",
        help=own.metadata["help"],
        rich_help_panel=_PANELS.get(own.name),
        **own.metadata["display"],
    )
    return inspect.Parameter(
        own.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=own.default,
        annotation=Annotated[_type(own), described],
    )
