"""The Chernoff paper's Figure 3, and its own recipe beside the default."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd

from benchmarks.papers.bench import Bench, panels, spread
from fairpriv_jax import chernoff, ratio

Sample = Sequence[np.ndarray]


def default_recipe(bench: Bench) -> chernoff.Recipe:
    brief = chernoff.Recipe(ratio.TimeScore(ratio.Training(steps=20)), folds=2)
    return bench.size(chernoff.Recipe(), brief)


def estimated(
    bench: Bench,
    name: str,
    samples: Sequence[tuple[dict, Sample]],
    noises: Sequence[float],
    recipe: chernoff.Recipe | None = None,
) -> pd.DataFrame:
    """A row for each labelled sample and noise variance."""
    labels, pairs = zip(*samples, strict=True)
    found = chernoff.noise_curves(
        jax.random.key(0),
        pairs,
        noises,
        estimator=recipe or default_recipe(bench),
        **bench.sweeping(name),
    )
    fields = {
        field: np.ravel(getattr(found, field)) for field in ("value", "lower", "upper", "reliable")
    }
    return pd.DataFrame([label | {"noise": noise} for label in labels for noise in noises]).assign(
        **fields
    )


def gaussian_pair(seed: int, rows: int, d: int, variances: Sequence[float] = (0.5, 1.0)) -> Sample:
    z0, z1 = np.random.default_rng([2027, seed, d]).normal(size=(2, rows, d))
    return z0 * variances[0] ** 0.5, 1 + z1 * variances[1] ** 0.5


def truth(d: int, variances: Sequence[float] = (0.5, 1.0), noise: float = 0.0) -> float:
    coefficient = chernoff.gaussian_coefficient(
        np.zeros(d), variances[0] + noise, np.ones(d), variances[1] + noise
    )
    return float(chernoff.information(coefficient).value)


def accuracy(bench: Bench) -> None:
    seeds, rows = range(bench.size(5, 2)), bench.size(10_000, 500)

    def by_variance() -> pd.DataFrame:
        samples = [
            ({"x": v, "truth": truth(2, (v, v))}, gaussian_pair(seed, rows, 2, (v, v)))
            for v in (0.25, 0.5, 1.0, 2.0, 4.0)
            for seed in seeds
        ]
        return estimated(bench, "Variance", samples, [0.0])

    def by_noise() -> pd.DataFrame:
        samples = [({}, gaussian_pair(seed, rows, 5)) for seed in seeds]
        table = estimated(bench, "Noise", samples, [0.0, 0.1, 0.5, 1.0, 2.0])
        return table.assign(x=table.noise, truth=[truth(5, noise=noise) for noise in table.noise])

    def by_dimension() -> pd.DataFrame:
        return pd.concat(
            estimated(
                bench,
                f"d = {d}",
                [({"x": d, "truth": truth(d)}, gaussian_pair(s, rows, d)) for s in seeds],
                [0.0],
            )
            for d in bench.size([5, 10, 20, 30, 40], [2, 5])
        )

    figure, (axes,) = panels(1, 3)
    parts: dict[str, Callable] = {
        "variance": by_variance,
        "noise": by_noise,
        "dimension": by_dimension,
    }
    for panel, (name, compute) in zip(axes, parts.items(), strict=True):
        runs = bench.kept(f"figure3-{name}", compute).groupby("x")
        panel.plot(runs.truth.mean(), "k--", label="truth")
        panel.errorbar(
            list(runs.groups), runs.value.mean(), runs.value.std(), fmt="o", label="ours"
        )
        panel.set(xlabel=name, ylabel="Chernoff information")
        summary = runs.agg(
            truth=("truth", "mean"),
            ours=("value", partial(spread, digits=3)),
            reliable=("reliable", "mean"),
        )
        bench.show(f"Figure 3, by {name}", summary.rename_axis(name).reset_index())
    axes[0].legend()
    bench.draw("figure3", figure)


def mirrored(t: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The paper's bridge with the root on P0, whose mean is zero."""
    return (1 - t**2) ** 0.5, t, 0 * t


def recipe(bench: Bench) -> None:
    papers = chernoff.paper_recipe(steps=bench.size(30_000, 20))
    recipes = {
        "default": default_recipe(bench),
        "paper": papers,
        "mirrored": replace(papers, estimator=replace(papers.estimator, bridge=mirrored)),
    }
    rows = []
    for d in bench.size([5, 20, 40], [5]):
        samples = [({}, gaussian_pair(seed, bench.size(10_000, 500), d)) for seed in range(2)]
        row = {"d": d, "truth": truth(d)}
        for name, chosen in recipes.items():
            runs = bench.kept(
                f"recipe-{name}-{d}",
                partial(estimated, bench, f"{name}, d = {d}", samples, [0.0], chosen),
            )
            row[name] = ", ".join(f"{value:.3f}" for value in runs.value)
        rows.append(row)
    bench.show("Each recipe, for two seeds", pd.DataFrame(rows))
