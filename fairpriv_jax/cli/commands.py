"""The commands. Each passes its arguments to one function of the library."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import fairpriv_jax
from fairpriv_jax.bars import progress_display
from fairpriv_jax.cli.outputs import check_output, check_predictions_output
from fairpriv_jax.cli.parameters import ClusterOptions, Data, Out, Overwrite, with_options
from fairpriv_jax.cli.running import run_workflow, say
from fairpriv_jax.data.table_options import TableOptions
from fairpriv_jax.errors import require
from fairpriv_jax.files import real_path
from fairpriv_jax.progress import silent
from fairpriv_jax.workflows import options

app = typer.Typer(
    help="Diagnose, map and train private and fair classifiers. Try: fairpriv study adult",
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@with_options(options.StudyOptions, ClusterOptions)
def study(data: Data, out: Out = None, overwrite: Overwrite = False, **given: Any) -> None:
    """Diagnose, search and train, and write one report."""
    run_workflow("study", data, out, overwrite, given)


@app.command()
@with_options(options.DiagnoseOptions, ClusterOptions)
def diagnose(data: Data, out: Out = None, overwrite: Overwrite = False, **given: Any) -> None:
    """Tell whether privacy noise hurts or helps fairness on this data."""
    run_workflow("diagnose", data, out, overwrite, given)


@app.command()
@with_options(options.SearchOptions, ClusterOptions)
def search(data: Data, out: Out = None, overwrite: Overwrite = False, **given: Any) -> None:
    """Map the mixes of privacy, fairness and accuracy. If it is stopped, run it again to resume."""
    run_workflow("search", data, out, overwrite, given)


@app.command()
@with_options(options.Limits)
def choose(
    folder: Annotated[Path, typer.Argument(help="The folder that search or study wrote.")],
    **given: Any,
) -> None:
    """Name a search's most accurate trial within the limits, or else the nearest ones."""
    for line in fairpriv_jax.choose(folder, **given).lines:
        say(line)


@app.command()
@with_options(options.TrainOptions)
def train(data: Data, out: Out = None, overwrite: Overwrite = False, **given: Any) -> None:
    """Train one private and fair model."""
    run_workflow("train", data, out, overwrite, given)


@app.command()
@with_options(options.PredictOptions)
def predict(
    folder: Annotated[Path, typer.Argument(help="The folder that train or study wrote.")],
    rows: Annotated[str, typer.Argument(help="A file of raw rows.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    overwrite: Overwrite = False,
    **given: Any,
) -> None:
    """Score raw rows with a saved model."""
    from fairpriv_jax.data.writing import long_csv, write_text

    check_predictions_output(out, folder, rows, overwrite=overwrite)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        predictions = fairpriv_jax.predict(folder, rows, **given)
    for doubt in doubts:
        say(f"Warning: {doubt.message}", err=True)
    write_text(out, long_csv(predictions))
    say(f"Wrote {len(predictions):,} predictions to {out}")


@app.command()
@with_options(TableOptions)
def schema(
    data: Data,
    out: Annotated[Path, typer.Option(help="The TOML file to write.")] = Path("schema.toml"),
    overwrite: Overwrite = False,
    **given: Any,
) -> None:
    """Draft a schema to edit. It is safe to use unedited."""
    from fairpriv_jax.data.writing import write_text

    check_output(out, [data, given.get("path")])
    require(
        overwrite or not real_path(out).exists(),
        f"{out} exists; choose another --out, or --overwrite.",
    )
    write_text(out, fairpriv_jax.data.draft_schema(data, **given))
    say(
        f"Wrote {out}. The values in its comments were read from the rows, and are not public "
        "until you vouch for them. Edit it, and pass it with --schema."
    )


@app.command()
def fetch(
    name: Annotated[Literal["meps", "hsls", "mnist"], typer.Argument(help="The data set.")],
    accept_terms: Annotated[
        bool, typer.Option("--accept-terms", help="Accept the publisher's terms, and download it.")
    ] = False,
    path: Annotated[Path | None, typer.Option(help="Take it from this local copy.")] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A folder with the publisher's files.")
    ] = None,
) -> None:
    """Prepare a built-in data set once, so that its name alone opens it."""
    with progress_display() as display:
        progress = display("Megabytes") if accept_terms and not path else silent
        kept = fairpriv_jax.data.fetch(
            name, accept_terms=accept_terms, path=path, mirror=mirror, progress=progress
        )
    say(f"{name} is ready, in {kept}")
