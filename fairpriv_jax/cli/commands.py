"""The commands. Each passes its arguments to one function of the library."""

import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer

import fairpriv_jax
from fairpriv_jax.cli.options import (
    CLUSTER,
    ROLES,
    Decimal,
    Delta,
    Epsilon,
    MaxGap,
    Metric,
    Out,
    Overwrite,
    Seed,
    reads_table,
)
from fairpriv_jax.cli.running import run_workflow, say
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.progress import progress_display

app = typer.Typer(
    help="Diagnose, map and train private and fair classifiers. Try: fairpriv study adult",
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@reads_table(ROLES, CLUSTER)
def study(
    context: typer.Context,
    out: Out = None,
    epsilon: Epsilon = 1.0,
    delta: Delta = None,
    max_gap: MaxGap = 0.05,
    trials: Annotated[int, typer.Option(help="The number of settings to try.")] = 64,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Diagnose, search and train, and write one report."""
    run_workflow("study", **context.params)


@app.command()
@reads_table(ROLES, CLUSTER)
def diagnose(
    context: typer.Context,
    out: Out = None,
    features: Annotated[
        str | None, typer.Option(metavar="A,B", help="By default, the numeric columns.")
    ] = None,
    noise_variances: Annotated[
        str | None, typer.Option(metavar="0.1,0.5", help="By default, eight from 0 to 4.")
    ] = None,
    components: Annotated[
        int | None, typer.Option(min=1, help="Use only this many principal components.")
    ] = None,
    classifier: Annotated[
        Literal["logistic", "naive-bayes"], typer.Option(help="For the fairness-accuracy curves.")
    ] = "logistic",
    metric: Annotated[
        Literal["tpr", "fpr"], typer.Option(help="The rate whose gap those curves show.")
    ] = "tpr",
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Tell whether privacy noise hurts or helps fairness on this data."""
    try:
        levels = noise_variances and [float(part) for part in noise_variances.split(",")]
    except ValueError as error:
        raise InputError(
            f"--noise-variances takes numbers separated by commas, not {noise_variances!r}."
        ) from error
    context.params["noise_variances"] = levels or None
    run_workflow("diagnose", **context.params)


@app.command()
@reads_table(ROLES, CLUSTER)
def search(
    context: typer.Context,
    out: Out = None,
    trials: Annotated[
        int | None, typer.Option(help="By default 128, or the paper's count.")
    ] = None,
    preset: Annotated[
        Literal["covered", "paper"],
        typer.Option(help="The pipeline: train's, which ε covers, or the PFairDP paper's."),
    ] = "covered",
    config: Annotated[
        Path | None, typer.Option(help="A TOML file with the domain, metric or reference point.")
    ] = None,
    strategy: Annotated[
        Literal["ehvi", "random", "grid"], typer.Option(help="How settings are chosen.")
    ] = "ehvi",
    epsilon: Annotated[float, typer.Option(help="The largest ε to try.")] = 1.0,
    delta: Delta = None,
    max_gap: MaxGap = 0.05,
    metric: Metric = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Map the mixes of privacy, fairness and accuracy. If it is stopped, run it again to resume."""
    run_workflow("search", **context.params)


@app.command()
def choose(
    folder: Annotated[Path, typer.Argument(help="The folder that search or study wrote.")],
    epsilon: Annotated[float, typer.Option(help="The largest ε.")] = 1.0,
    max_gap: MaxGap = 0.05,
) -> None:
    """Name a search's most accurate trial within the limits, or else the nearest ones."""
    choice = fairpriv_jax.choose(folder, epsilon=epsilon, max_gap=max_gap)
    for line in choice.lines:
        say(line)


@app.command()
@reads_table(ROLES)
def train(
    context: typer.Context,
    out: Out = None,
    epsilon: Annotated[
        float | None, typer.Option(help="The privacy budget ε for all stages. By default 1.")
    ] = None,
    delta: Delta = None,
    max_gap: Annotated[
        float | None, typer.Option(help="The limit on the gap between groups. By default 0.05.")
    ] = None,
    metric: Metric = None,
    group_blind: Annotated[
        bool, typer.Option("--group-blind", help="Meet the limit with no group at prediction.")
    ] = False,
    repair: Annotated[
        float, typer.Option(help="From 0 to 1: how far to even out numeric columns across groups.")
    ] = 0.0,
    reweigh: Annotated[
        bool, typer.Option("--reweigh", help="Weight rows so that label and group are independent.")
    ] = False,
    after: Annotated[
        Literal["thresholds", "reject-option"] | None,
        typer.Option(help="The stage after training. By default, a threshold for each group."),
    ] = None,
    from_search: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Use a search's best trial within the limits."),
    ] = None,
    trial: Annotated[int | None, typer.Option(help="Use this trial of --from-search.")] = None,
    test: Annotated[
        str | None, typer.Option(metavar="FILE", help="Test rows. By default, a fifth of DATA.")
    ] = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Train one private and fair model."""
    run_workflow("train", **context.params)


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The folder that train or study wrote.")],
    rows: Annotated[str, typer.Argument(help="A file of raw rows.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    decimal: Decimal = None,
    overwrite: Overwrite = False,
) -> None:
    """Score raw rows with a saved model."""
    from fairpriv_jax.data.writing import column_to_csv, write_text

    require(not out.is_dir(), f"--out {out} is a folder; give a file name.")
    if out.is_file() and not overwrite:
        with out.open("rb") as file:
            replaceable = file.readline(100).strip() in (b"", b"prediction")
        require(replaceable, f"{out} holds something else; choose another --out, or --overwrite.")
    with warnings.catch_warnings(record=True) as doubts:
        predictions = fairpriv_jax.predict(folder, rows, decimal=decimal)
    for doubt in doubts:
        say(f"Warning: {doubt.message}", err=True)
    write_text(out, column_to_csv(predictions.prediction))
    say(f"Wrote {len(predictions):,} predictions to {out}")


@app.command()
@reads_table({name: option for name, option in ROLES.items() if name != "schema"})
def schema(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="The TOML file to write.")] = Path("schema.toml"),
    overwrite: Overwrite = False,
) -> None:
    """Draft a schema to edit. It is safe to use unedited."""
    from fairpriv_jax.data.writing import write_text

    require(not out.is_dir(), f"--out {out} is a folder; give a file name.")
    require(overwrite or not out.exists(), f"{out} exists; choose another --out, or --overwrite.")
    roles = {
        k: v or None for k, v in context.params.items() if k not in ("data", "out", "overwrite")
    }
    write_text(out, fairpriv_jax.data.draft_schema(context.params["data"], **roles))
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
    with progress_display() as stages:
        progress = stages("Megabytes") if accept_terms and not path else lambda done, total: None
        kept = fairpriv_jax.data.fetch(
            name, accept_terms=accept_terms, path=path, mirror=mirror, progress=progress
        )
    say(f"{name} is ready, in {kept}")
