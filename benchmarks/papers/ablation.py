"""The Chernoff paper's Appendix I: estimates during training, as one setting changes."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from benchmarks.papers.bench import Bench, panels, spread
from benchmarks.papers.estimates import default_recipe, gaussian_pair, truth
from fairpriv_jax import chernoff, ratio, sweep

_SHARES = [0.02, 0.06, 0.125, 0.25, 0.5, 1.0]  # of the training steps


def ablation(bench: Bench) -> None:
    recipe, draws, most = default_recipe(bench), bench.size(3, 2), bench.size(10_000, 500)
    usual = recipe.estimator.training
    samples = np.array([gaussian_pair(seed, most, 5) for seed in range(draws)], np.float32)

    def estimate(
        _: jax.Array,
        samples: jax.Array,
        *,
        draw: int,
        until: float,
        rows: int,
        precondition: bool,
        **settings: float,
    ) -> jax.Array:
        """The key follows the draw alone, so that each `until` is a moment of the same run."""
        pair = ratio.Pair(samples[draw, :, :rows].reshape(-1, 5), jnp.array([rows, rows]))
        estimator = ratio.TimeScore(
            replace(usual, until=until, **settings), precondition=precondition
        )
        return chernoff.cross_fit(jax.random.key(draw), pair, chernoff.Recipe(estimator)).value

    defaults = {"learning_rate": usual.learning_rate, "batch_size": usual.batch_size, "rows": most}
    varied = {
        "learning_rate": [usual.learning_rate * factor for factor in (0.001, 0.1, 1, 10)],
        "batch_size": bench.size([32, 128, 512], [128]),
        "rows": bench.size([100, 500, 1000, 10_000], [500]),
    }
    # On Gaussians the default starts out right, from its Gaussian fit, so the bare network is
    # traced as well.
    starts = {"default": True, "network alone": False}
    figure, rows = panels(2, 3, sharey="row")
    for axes, (name, values) in zip(rows.T, varied.items(), strict=True):
        grid = defaults | {name: values, "until": _SHARES, "draw": range(draws)}
        grid["precondition"] = bench.size([True, False], [True])
        runs = bench.kept(
            f"ablation-{name}",
            lambda grid=grid, name=name: sweep(
                estimate,
                jax.random.key(0),
                grid,
                samples,
                static=["batch_size", "rows"],
                **bench.sweeping(name),
            ),
        )
        runs["steps"] = (runs.until * usual.steps).round().astype(int)
        for panel, (title, precondition) in zip(axes, starts.items(), strict=True):
            for value, own in runs[runs.precondition == precondition].groupby(name):
                trace = own.groupby("steps").value
                panel.errorbar(
                    list(trace.groups), trace.mean(), trace.std(), fmt="o-", label=f"{value:g}"
                )
            panel.axhline(truth(5), color="k", linestyle="--", label="truth")
            panel.set(title=title, xscale="log", xlabel="steps", ylabel="Chernoff information")
            panel.xaxis.set(minor_formatter="")
            panel.legend(title=name.replace("_", " "), fontsize=7)
        summary = pd.pivot_table(
            runs, "value", ["precondition", name], "steps", aggfunc=lambda v: spread(v, 3)
        )
        bench.show(
            f"Appendix I, by {name} and steps; the truth is {truth(5):.4f}",
            summary.rename(columns=str).reset_index(),
        )
    bench.draw("appendix-i", figure)
