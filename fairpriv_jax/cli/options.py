"""The options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

Out = Annotated[
    Path | None, typer.Option(help="The folder for results. By default, a new one is made here.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are in --out.")]
Seed = Annotated[
    int | None, typer.Option(min=0, help="Repeats a run. Never release a model made with one.")
]
Epsilon = Annotated[float, typer.Option(help="The privacy budget ε, for all stages together.")]
Delta = Annotated[float | None, typer.Option(help="δ. By default 1e-5, or less for a large table.")]
MaxGap = Annotated[float, typer.Option(help="The limit on the gap between groups.")]
Metric = Annotated[
    Literal["parity", "impact", "opportunity", "odds"] | None,
    typer.Option(
        help="The gap: in positive rates (the default), one minus their ratio, in true-positive "
        "rates, or the larger of that and false-positive rates."
    ),
]

_DATA = typer.Argument(help="A CSV, TSV, Parquet or Excel file, or adult, meps, hsls or mnist.")


def _about_table(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="The table")


Decimal = Annotated[
    Literal[".", ","] | None, _about_table("The decimal mark, if the numbers leave it unclear.")
]
ROLES = {
    "label": Annotated[
        str | None, _about_table("The column to predict, with two values.", "COLUMN")
    ],
    "positive": Annotated[str | None, _about_table("The label's favourable value.", "VALUE")],
    "group": Annotated[
        list[str] | None,
        _about_table("The column of protected groups. Several are crossed.", "A,B"),
    ],
    "privileged": Annotated[str | None, _about_table("The group to compare others with.", "VALUE")],
    "columns": Annotated[list[str] | None, _about_table("Learn from these columns alone.", "A,B")],
    "exclude": Annotated[list[str] | None, _about_table("Do not learn from these columns.", "A,B")],
    "schema": Annotated[str | None, _about_table("A TOML file of public facts about it.", "FILE")],
    "decimal": Decimal,
    "path": Annotated[Path | None, _about_table("A local copy of meps, hsls or mnist.")],
}


def _about_cluster(text: str, *names: str, **rules: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="Several hosts", **rules)


CLUSTER = {
    "distributed": Annotated[
        bool | None, _about_cluster("Share the work among Slurm's or MPI's tasks.", "--distributed")
    ],
    "coordinator": Annotated[
        str | None, _about_cluster("Or by hand: where process 0 listens.", metavar="HOST:PORT")
    ],
    "processes": Annotated[int | None, _about_cluster("How many there are.", min=1)],
    "process_id": Annotated[int | None, _about_cluster("Which one this is, from 0.", min=0)],
}


def reads_table(*groups: dict[str, Any]) -> Callable[[Callable], Callable]:
    """Gives a command DATA and these groups of options. It finds them in `context.params`."""

    def extend(command: Callable) -> Callable:
        own, kind = inspect.signature(command).parameters, inspect.Parameter.KEYWORD_ONLY
        added = [inspect.Parameter("data", kind, annotation=Annotated[str, _DATA])] + [
            inspect.Parameter(name, kind, default=None, annotation=annotation)
            for group in groups
            for name, annotation in group.items()
        ]

        def extended(**values: Any) -> None:
            command(**{name: values[name] for name in own})

        extended.__name__, extended.__doc__ = command.__name__, command.__doc__
        extended.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
        return extended

    return extend
