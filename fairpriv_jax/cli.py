"""The `fairpriv` command. JAX loads only once the arguments have parsed."""

import itertools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NoReturn

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

import fairpriv_jax
from fairpriv_jax.errors import InputError, require

app = typer.Typer(
    help="Diagnose, map and train private and fair classifiers. Try: fairpriv study adult",
    add_completion=False,
    pretty_exceptions_enable=False,
)

Data = Annotated[str, typer.Argument(help="A CSV or TSV file, or the built-in name adult.")]
Out = Annotated[
    Path | None, typer.Option(help="The folder for results. By default, a new one is made here.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are in --out.")]
Label = Annotated[str | None, typer.Option(help="The column to predict, with two values.")]
Positive = Annotated[str | None, typer.Option(help="The label's favourable value.")]
Group = Annotated[str | None, typer.Option(help="The column of protected groups.")]
Schema = Annotated[Path | None, typer.Option(help="A TOML file of public facts about the table.")]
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


@app.command()
def study(
    context: typer.Context,
    data: Data,
    out: Out = None,
    label: Label = None,
    positive: Positive = None,
    group: Group = None,
    schema: Schema = None,
    epsilon: Epsilon = 1.0,
    delta: Delta = None,
    max_gap: MaxGap = 0.05,
    trials: Annotated[int, typer.Option(help="The number of settings to try.")] = 64,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Diagnose, search and train, and write one report."""
    _run("study", **context.params)


@app.command()
def diagnose(
    context: typer.Context,
    data: Data,
    out: Out = None,
    label: Label = None,
    positive: Positive = None,
    group: Group = None,
    schema: Schema = None,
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
    lists: dict[str, Any] = {
        "features": _split("--features", features, str),
        "noise_variances": _split("--noise-variances", noise_variances, float),
    }
    _run("diagnose", **context.params | lists)


@app.command()
def search(
    context: typer.Context,
    data: Data,
    out: Out = None,
    label: Label = None,
    positive: Positive = None,
    group: Group = None,
    schema: Schema = None,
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
    _run("search", **context.params)


@app.command()
def choose(
    folder: Annotated[Path, typer.Argument(help="The folder that search or study wrote.")],
    epsilon: Annotated[float, typer.Option(help="The largest ε.")] = 1.0,
    max_gap: MaxGap = 0.05,
) -> None:
    """Name a search's most accurate trial within the limits, or else the nearest ones."""
    choice = fairpriv_jax.choose(folder, epsilon=epsilon, max_gap=max_gap)
    for line in choice.lines:
        _say(line)


@app.command()
def train(
    context: typer.Context,
    data: Data,
    out: Out = None,
    label: Label = None,
    positive: Positive = None,
    group: Group = None,
    schema: Schema = None,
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
    _run("train", **context.params)


@app.command()
def predict(
    folder: Annotated[Path, typer.Argument(help="The folder that train or study wrote.")],
    rows: Annotated[str, typer.Argument(help="A file of raw rows.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Score raw rows with a saved model."""
    from fairpriv_jax.data.files import to_csv, write_text

    require(not out.is_dir(), f"--out {out} is a folder; give a file name.")
    if out.is_file() and not overwrite:
        with out.open("rb") as file:
            replaceable = file.readline(100).strip() in (b"", b"prediction")
        require(replaceable, f"{out} holds something else; choose another --out, or --overwrite.")
    predictions = fairpriv_jax.predict(folder, rows)
    write_text(out, to_csv(predictions))
    _say(f"Wrote {len(predictions):,} predictions to {out}")


def main() -> NoReturn:
    """Runs the command. Any mistake of the user's is one line, with exit code 2."""
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="fairpriv", standalone_mode=False))
    except typer.TyperException as error:
        message = error.format_message()
    except (InputError, OSError) as error:
        message = str(error)
    _say(f"Error: {message}", err=True)
    sys.exit(2)


def _run(workflow: str, *, out: str | None, overwrite: bool, **options: Any) -> None:
    function = getattr(fairpriv_jax, workflow)
    fresh = (f"fairpriv-{workflow}" + f"-{n}" * (n > 1) for n in itertools.count(1))
    kind = function.__annotations__["return"]
    folder = Path(out or next(n for n in fresh if not os.path.lexists(n) or kind.is_stopped(n)))
    given = {name: value for name, value in options.items() if value is not None}
    with _progress_display() as stages:
        if workflow == "search":  # it saves as it goes
            with _resumable(kind, folder):
                result = function(stages=stages, out=folder, overwrite=overwrite, **given)
        else:
            kind.check_folder(folder, overwrite=overwrite)
            result = function(stages=stages, **given)
            result.save(folder, overwrite=overwrite)
    for finding in result.findings():
        _say(finding)
    for name in result.FILES:
        if Path(name).parent.name == "release":
            _say(f"Model: {folder / name}")
    _say(f"Report (not private): {(folder / 'report.html').absolute()}")


@contextmanager
def _resumable(kind: Any, folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        if kind.is_stopped(folder):
            _say(f"Finished trials are kept in {folder}. The same command resumes.", err=True)
        raise


@contextmanager
def _progress_display() -> Iterator[Callable[[str], Callable[[int, int], None]]]:
    """Bars on a terminal, and plain lines in a log."""
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console)

    def stage(name: str) -> Callable[[int, int], None]:
        if not console.is_terminal:
            return lambda done, total: _say(f"{name}: {done}/{total}", err=True)
        bars.start()
        task = bars.add_task(name, total=None)
        return lambda done, total: bars.update(task, completed=done, total=total)

    try:
        yield stage
    finally:
        if bars.live.is_started:
            bars.stop()


def _split(option: str, text: str | None, convert: Callable[[str], Any]) -> list | None:
    try:
        return None if text is None else [convert(part.strip()) for part in text.split(",")]
    except ValueError as error:
        raise InputError(f"{option} takes numbers separated by commas, not {text!r}.") from error


def _say(line: str, *, err: bool = False) -> None:
    """Prints one line. Control characters from a user's file do not reach the terminal."""
    typer.echo("".join(c if c.isprintable() else " " for c in line), err=err)
