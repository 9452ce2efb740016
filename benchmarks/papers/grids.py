"""Replays the PFairDP authors' 256 grid runs on each data set."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.papers.bench import Bench, panels
from benchmarks.papers.tables import NUMERIC, scored, shuffled_parts
from fairpriv_jax import InputError, data
from fairpriv_jax.pipeline import PaperModel
from fairpriv_jax.pipeline.rows import Rows

_THEIR_LABEL_GAP = 0.1794
_SETTINGS = {
    "epochs": "Number of epochs",
    "batch_size": "Batch size",
    "learning_rate": "Learning rate",
    "noise_multiplier": "Noise multiplier",
    "max_grad_norm": "Clipping Norm",
    "repair_level": "Repair level",
}


def _replay(
    bench: Bench, name: str, table: data.Table, splits: list[list[np.ndarray]], model: PaperModel
) -> None:
    path = bench.copies and bench.copies / f"published-runs/{name}-grid.csv"
    if not (path and path.is_file()):
        raise InputError(
            f"It needs the authors' runs, as published-runs/{name}-grid.csv in --data."
        )
    theirs = pd.read_csv(path)[:: bench.size(1, 51)].reset_index(drop=True)
    settings = theirs[list(_SETTINGS.values())].set_axis(list(_SETTINGS), axis=1)
    models = [PaperModel(**vars(model) | row) for row in settings.to_dict("records")]
    printed = {
        "gdp_epsilon": theirs["Privacy budget"],
        "accuracy": 1 - theirs["Classification error"],
        "gap": theirs["Fairness after"].abs(),
    }
    rows = [
        {
            "runs": "the authors'",
            "labels' gap": theirs["Fairness before"][0],
            "accuracy": printed["accuracy"].mean(),
            "gap": printed["gap"].mean(),
        }
    ]
    figure, (axes,) = panels(1, 3)
    for index, parts in enumerate(splits):
        ours = bench.kept(
            f"grid-{name}-{index}",
            lambda parts=parts: settings.join(
                scored(
                    bench,
                    f"The {name} grid",
                    table,
                    parts,
                    models,
                    one_hot=False,
                    refit_repair=True,
                )
            ),
        )
        rows.append(
            {
                "runs": f"ours, split {index}",
                "labels' gap": _label_gap(table.rows[parts[1]]),
                "accuracy": ours.accuracy.mean(),
                "gap": ours.gap.mean(),
            }
        )
        for panel, (column, values) in zip(axes, printed.items(), strict=True):
            panel.plot(values, ours[column], ".", markersize=3)
            panel.axline((values.mean(),) * 2, slope=1, color="k", linewidth=0.5)
            panel.set(title=column.replace("_", " "), xlabel="the authors'", ylabel="ours")
    excess = ours.dp_sgd_epsilon / ours.gdp_epsilon - 1
    bench.show(
        f"The {name} grid's means. GDP ε differs from theirs by at most "
        f"{(ours.gdp_epsilon - printed['gdp_epsilon']).abs().max():.1e}, and the "
        f"true ε is {excess.min():.1%} to {excess.max():.1%} higher",
        pd.DataFrame(rows).round(4).astype(str),
    )
    bench.draw(f"grid-{name}", figure)


def _label_gap(rows: Rows) -> float:
    return np.ptp(pd.Series(rows.labels).groupby(rows.groups).mean())


def adult(bench: Bench) -> None:
    """All that is known of their split is its test labels' gap, so some of ours share that."""
    table, count = bench.load("adult", columns=NUMERIC), bench.size(3, 1)

    def splits() -> Iterator[list[np.ndarray]]:
        return (shuffled_parts(np.arange(len(table.rows)), 0.8, seed=s) for s in itertools.count())

    alike = (p for p in splits() if abs(_label_gap(table.rows[p[1]]) - _THEIR_LABEL_GAP) < 0.001)
    chosen = [*itertools.islice(splits(), count), *itertools.islice(alike, count)]
    _replay(bench, "adult", table, chosen, PaperModel((6, 6), epochs=0))


def meps(bench: Bench) -> None:
    table = bench.load("meps")
    parts = np.split(np.arange(len(table.rows)), [int(0.8 * len(table.rows))])
    _replay(bench, "meps", table, [parts], PaperModel((30, 30), epochs=0, adam=False))
