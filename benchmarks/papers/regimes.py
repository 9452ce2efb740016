"""The Chernoff paper's Figures 2 and 5, and Appendices D, G and H: what noise does to fairness."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
import pandas as pd
from matplotlib import colormaps

import fairpriv_jax
from benchmarks.papers.bench import Bench, panels, spread
from benchmarks.papers.estimates import Sample, estimated
from benchmarks.populations import MIXTURES, Case, mixture
from fairpriv_jax import chernoff, privacy, ratio
from fairpriv_jax.choices import Rate

Groups = dict[str, Sample]
_NOISES = [0.0, 0.1, 0.25, 0.5, 1.0, 2.0]
_CASES = {  # each group's two means, and its standard deviation
    "Case 1": ((0.0, 16.5, 2.43), (0.5, 3.8, 0.55)),
    "Case 2": ((-4.2, 1.3, 3.0), (0.3, 2.7, 0.25)),
    "Case 3": ((-4.2, 1.3, 0.85), (0.6, 1.6, 0.6)),
}
_ADULT = ["age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"]


def _trade_offs(
    bench: Bench,
    draw: Callable[[int], Groups],
    classifier: ratio.RatioEstimator,
    metric: Rate,
) -> pd.DataFrame:
    parts = []
    for seed in range(bench.size(5, 2)):
        curves = chernoff.trade_off_curves(
            jax.random.key(seed),
            list(draw(seed).values()),
            _NOISES,
            classifier=classifier,
            metric=metric,
        )
        noise, point = np.meshgrid(_NOISES, range(curves.gap.shape[1]), indexing="ij")
        slopes = np.broadcast_to(curves.slope(curves.one_group)[:, None], noise.shape)
        columns = {"noise": noise, "point": point, "slope": slopes, **curves._asdict()}
        parts.append(pd.DataFrame({k: v.ravel() for k, v in columns.items()}).assign(seed=seed))
    return pd.concat(parts)


def _draw_trade_offs(axes: Sequence, table: pd.DataFrame) -> pd.DataFrame:
    """On a plain and a log scale. Returns a summary by noise."""
    means = table.groupby(["noise", "point"]).mean()
    for noise, colour in zip(
        _NOISES, colormaps["viridis"](np.linspace(0, 0.9, len(_NOISES))), strict=True
    ):
        curve = means.loc[noise]
        for panel, shown in zip(axes, (curve, curve[1:]), strict=True):
            panel.plot(shown.gap, shown.one_group, color=colour, label=f"η² {noise:g}")
            panel.set(xlabel="gap", ylabel="accuracy")
    axes[1].set_xscale("log")
    axes[0].legend(fontsize=7)
    by_noise, at_zero = table.groupby("noise"), means.xs(0, level="point")
    return pd.DataFrame(
        {
            "gap": means.gap.groupby("noise").last(),
            "slope": by_noise.apply(lambda runs: spread(runs.slope[runs.point == 0], 3)),
            "fair accuracy, one moves": at_zero.one_group,
            "both move": at_zero.front,
        }
    )


def gaussians(bench: Bench) -> None:
    figure, rows = panels(3, 3)
    for (name, groups), axes in zip(_CASES.items(), rows, strict=True):

        def draw(seed: int, groups: tuple = groups) -> Groups:
            z = np.random.default_rng(seed).normal(size=(2, 2, bench.size(100_000, 500), 1))
            return {
                g: [m + s * part for m, part in zip(ms, own, strict=True)]
                for g, (*ms, s), own in zip("PQ", groups, z, strict=True)
            }

        p, q = (chernoff.IsotropicGroup(high - low, s**2) for low, high, s in groups)
        noises, regime = np.linspace(0, 10, 501), chernoff.regime(p, q)
        axes[0].plot(noises, chernoff.chernoff_difference(p, q, noises))
        axes[0].set(title=name, xlabel="η²", ylabel="Chernoff difference")
        if regime.case == chernoff.Case.REFLECTION_THEN_PEAK:  # its late peak is tiny
            axes[0].set_yscale("symlog", linthresh=0.1)
        curves = bench.kept(
            f"figure2-case{name[-1]}",
            lambda d=draw: _trade_offs(bench, d, ratio.NaiveBayes(), "tpr"),
        )
        summary = _draw_trade_offs(axes[1:], curves)
        summary.insert(
            0, "difference", np.asarray(chernoff.chernoff_difference(p, q, np.array(_NOISES)))
        )
        title = f"{name}: Theorem 1's case {regime.case}"
        title += f", zero at {regime.reflection:.4f}, peak at {regime.peak:.4f}"
        bench.show(title, summary.reset_index())
    bench.draw("figure2", figure)


def _study(
    bench: Bench,
    name: str,
    draw: Callable[[int], Groups],
    classifier: ratio.RatioEstimator,
    metric: Rate = "tpr",
    truth: Callable[[str, float], float] | None = None,
) -> None:
    """One row of Figure 5, with its Appendix H panel."""
    samples = [
        ({"group": g, "seed": s}, pair)
        for s in range(bench.size(5, 2))
        for g, pair in draw(s).items()
    ]
    runs = bench.kept(f"{name}-information", lambda: estimated(bench, name, samples, _NOISES))
    curves = bench.kept(f"{name}-curves", lambda: _trade_offs(bench, draw, classifier, metric))
    first, second = groups = list(draw(0))
    values = runs.astype({"group": str}).pivot(
        index=["noise", "seed"], columns="group", values="value"
    )
    values = values[groups].assign(difference=values[first] - values[second])
    figure, (axes,) = panels(1, 4)
    by_noise = values.groupby("noise")
    for column, panel in zip(values, axes[[0, 0, 1]], strict=True):
        panel.errorbar(
            _NOISES, by_noise[column].mean(), by_noise[column].std(), fmt="o-", label=column
        )
    summary = by_noise.agg(lambda column: spread(column, 3))
    if truth:
        summary["truth"] = [truth(first, noise) - truth(second, noise) for noise in _NOISES]
        axes[1].plot(summary.truth, "k--", label="truth")
    summary["reliable"] = runs.groupby("noise").reliable.mean()
    for panel, label in zip(axes, ("Chernoff information", f"{first} − {second}"), strict=False):
        panel.set(title=name, xlabel="η²", ylabel=label)
        panel.legend()
    bench.show(name, summary.join(_draw_trade_offs(axes[2:], curves)).reset_index())
    bench.draw(name, figure)


def mixtures(bench: Bench) -> None:
    for number in "12":

        def case(group: str, noise: float = 0.0, number: str = number) -> Case:
            pair = (mixture(components, noise) for components in MIXTURES[f"{number} {group}"])
            return Case("", "", *pair, sizes=(bench.size(10_000, 500),) * 2)

        _study(
            bench,
            f"mixture{number}",
            lambda seed, case=case: {
                g: case(g).sample(2027 + 2 * seed + i) for i, g in enumerate("PQ")
            },
            ratio.NaiveBayes(),
            truth=lambda group, noise, case=case: case(group, noise).truth(),
        )


def _standardised(bench: Bench, table: fairpriv_jax.data.Table) -> Groups:
    """Complete rows, by group and label."""
    x, y, groups = fairpriv_jax.data.to_arrays(table)
    complete = ~np.isnan(x).any(1)
    x = (x - x[complete].mean(0)) / x[complete].std(0)
    most = bench.size(None, 500)
    return {
        name: [x[complete & (groups == name) & (y == label)][:most] for label in (0, 1)]
        for name in reversed(table.layout.group_names)
    }


def adult(bench: Bench) -> None:
    table = bench.load("adult", columns=_ADULT)
    groups = _standardised(bench, table)
    _study(bench, "adult", lambda seed: groups, ratio.Logistic())

    def at_one_epsilon() -> pd.DataFrame:
        """Input noise and the default pipeline, on the same columns at the same ε."""
        norm = max(np.linalg.norm(x, axis=1).max() for pair in groups.values() for x in pair)
        variance = float(privacy.perturbation_variance(epsilon=1.0, max_norm=norm, delta=1e-5))
        noisy = chernoff.trade_off_curves(jax.random.key(0), list(groups.values()), [variance])
        rows = [
            {
                "method": f"input noise, η² = {variance:,.0f}",
                "accuracy": noisy.front[0, 0],
                "gap": noisy.gap[0, 0],
            }
        ]
        for method, source in ("train, six columns", table), ("train, all columns", "adult"):
            for seed in range(bench.size(3, 1)):
                summary = fairpriv_jax.train(source, metric="opportunity", seed=seed).summary
                rows.append(
                    {
                        "method": method,
                        "accuracy": summary["test_accuracy"],
                        "gap": summary["test_gap"],
                    }
                )
        return pd.DataFrame(rows)

    runs = bench.kept("adult-epsilon", at_one_epsilon)
    bench.show("Adult at ε = 1", runs.groupby("method", sort=False).agg(spread).reset_index())


def mnist(bench: Bench) -> None:
    groups = _standardised(bench, bench.load("mnist"))
    _study(bench, "mnist", lambda seed: groups, ratio.Logistic())


def hsls(bench: Bench) -> None:
    groups = _standardised(bench, bench.load("hsls"))
    groups = {f"racebin {name}": pair for name, pair in groups.items()}
    _study(bench, "hsls", lambda seed: groups, ratio.Logistic(), "fpr")
