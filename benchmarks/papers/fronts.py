"""The PFairDP paper's Table 5 and Figures 1 to 4: guided, grid and random search."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import fairpriv_jax
from benchmarks.papers.bench import Bench, panels
from benchmarks.papers.tables import NUMERIC, default_pipeline, shuffled_parts
from fairpriv_jax import pareto

_TABLE_5 = {  # accuracy, ε and gap
    "adult": [(0.8075, 0.3899, 0.0515), (0.8050, 0.0645, 0.0552)],
    "meps": [(0.8446, 0.4424, 0.0161), (0.8472, 0.2546, 0.0178)],
}
_ANTI_IDEAL = [0.0, 1.0, 1.0]


def _points(trials: pd.DataFrame, prefix: str = "") -> np.ndarray:
    return trials[[f"{prefix}accuracy", f"{prefix}gap", "epsilon"]].to_numpy() * [-1, 1, 1]


def _searched(bench: Bench, name: str, strategy: str) -> pd.DataFrame:
    folder, config = bench.out / f"search-{name}-{strategy}", None
    if bench.is_quick:
        (config := bench.out / "quick.toml").write_text("[domain]\nepochs = { min = 1, max = 2 }\n")
    if not (folder / "trials.csv").exists():
        fairpriv_jax.search(
            name,
            **bench.roles(name),
            preset="paper",
            strategy=strategy,
            trials=bench.size(None, 8),
            config=config,
            seed=0,
            out=folder,
            progress=lambda _: bench.stages(f"{name}, {strategy}"),
        )
    return pd.read_csv(folder / "trials.csv")


def _searches(bench: Bench, name: str, columns: list[str] | None) -> None:
    labels = bench.load(name).rows.labels
    references = {"from (0, 1, 1)": _ANTI_IDEAL, "useful": [labels.mean() - 1, 0.1, 1.0]}
    searches = {
        strategy: _searched(bench, name, strategy) for strategy in ("ehvi", "grid", "random")
    }
    figure, (axes,) = panels(1, 2)
    rows = []
    for strategy, trials in searches.items():
        row = {"strategy": strategy, "trials": len(trials)}
        for panel, (title, reference) in zip(axes, references.items(), strict=True):
            # The paper scores a search on the rows that guide it, which here are validation rows.
            curve = [
                pareto.hypervolume(_points(trials[:n]), reference)
                for n in range(1, len(trials) + 1)
            ]
            panel.plot(range(1, len(trials) + 1), curve, label=strategy)
            panel.set(title=f"{name}: {title}", xlabel="trials", ylabel="hypervolume")
            row |= {f"{title}, at 100": f"{curve[:100][-1]:.5f}", title: f"{curve[-1]:.5f}"}
        on_test = pareto.hypervolume(
            _points(trials[trials.on_front], "test_"), references["useful"]
        )
        rows.append(row | {"useful, on test rows": f"{on_test:.5f}"})
    for panel in axes:
        top = max(line.get_ydata()[-1] for line in panel.lines)
        panel.set_ylim(top * (0.9 if panel is axes[0] else 0), top * 1.01 + 1e-9)
    axes[0].legend()
    bench.draw(f"figure1-{name}", figure)
    bench.show(f"Figure 1, {name}", pd.DataFrame(rows))

    guided, rows = searches["ehvi"], []
    for accuracy, epsilon, gap in _TABLE_5[name]:
        reach = max(epsilon, 1.1 * guided.epsilon.min())  # one row lies outside the domain
        within = guided[(guided.epsilon <= reach) & (guided.gap <= gap)].nlargest(1, "accuracy")
        found = within.reindex(
            columns=["epsilon", "accuracy", "gap", "test_accuracy", "test_gap"]
        ).mean()
        rows.append(
            {
                "paper's accuracy, ε, gap": f"{accuracy}, {epsilon}, {gap}",
                **found.map("{:.4f}".format),
            }
        )
    bench.show(f"Table 5, {name}: our best trial within the paper's ε and gap", pd.DataFrame(rows))
    bench.draw(f"figures2to4-{name}", _front(guided))
    limits = [(epsilon, gap) for _, epsilon, gap in _TABLE_5[name]]
    everyone = np.arange(len(labels))  # the paper shuffles Adult, and not MEPS
    parts = (
        np.split(everyone, [int(0.8 * len(labels))])
        if name == "meps"
        else shuffled_parts(everyone, 0.8)
    )
    default_pipeline(bench, f"table5-{name}", name, columns, parts, limits)


def _front(trials: pd.DataFrame) -> Figure:
    """The search's own report has these too, where they can be turned."""
    figure, front = Figure(figsize=(11, 7), layout="constrained"), trials[trials.on_front]
    above, below = figure.subfigures(2, height_ratios=[4, 3])
    cloud, surface = above.subplots(1, 2, subplot_kw={"projection": "3d"})
    names = ["epsilon", "gap", "accuracy"]
    for part, colour in (trials[~trials.on_front], "silver"), (front, "C0"):
        cloud.scatter(*part[names].to_numpy().T, c=colour, s=10)
    if len(front[names[:2]].drop_duplicates()) > 3 and front.gap.nunique() > 1:
        surface.plot_trisurf(*front[names].to_numpy().T, cmap="viridis")
    for panel in cloud, surface:
        panel.set(xlabel="ε", ylabel="gap", zlabel="accuracy")
    for panel, (x, y) in zip(below.subplots(1, 3), [names[::2], names[1:], names[:2]], strict=True):
        for part, colour in (trials[~trials.on_front], "silver"), (front, "C0"):
            panel.scatter(part[x], part[y], c=colour, s=10)
        panel.set(xlabel=x, ylabel=y)
    return figure


def adult(bench: Bench) -> None:
    _searches(bench, "adult", NUMERIC)


def meps(bench: Bench) -> None:
    _searches(bench, "meps", None)
