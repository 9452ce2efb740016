"""The plots. Each draws a workflow's tables on a part of a figure."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

BLUE, GREY, RED = "#1f66b0", "#b4bac3", "#c8372d"
_MOST_NAMED = 10  # colours repeat beyond this


def chernoff_curves(figure: SubFigure, curves: pd.DataFrame, differences: pd.DataFrame) -> None:
    left, right = figure.subplots(1, 2)
    _draw_curves(left, curves, "group", "Chernoff information (nats)")
    _draw_curves(right, differences, "groups", "Difference (nats)")
    right.axhline(0, color=GREY, linewidth=1, zorder=0)
    left.set_ylim(bottom=0)


def fairness_accuracy(figure: SubFigure, curves: pd.DataFrame, rate: str) -> None:
    panels = figure.subplots(2, 2, sharey=True, sharex="row")
    levels = curves.groupby("noise_variance")
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(levels)))
    titles = {"one_group_accuracy": "One group's threshold moves", "front_accuracy": "Best front"}
    for (plain, logarithmic), (name, title) in zip(panels.T, titles.items(), strict=True):
        for (level, curve), colour in zip(levels, colours, strict=True):
            plain.plot(curve.gap, curve[name], color=colour, label=f"{level:g}")
            logarithmic.plot(curve.gap.clip(lower=1e-4), curve[name], color=colour)
        plain.set_title(title)
        logarithmic.set(xscale="log", xlabel=f"{rate} gap")
        logarithmic.xaxis.set(major_formatter="{x:g}", minor_formatter="")
    figure.supylabel("Accuracy", fontsize="medium")
    figure.legend(handles=panels[0, 0].lines, loc="outside right center", frameon=False)


def trade_offs(figure: SubFigure, trials: pd.DataFrame, baseline: float) -> None:
    labels = {"epsilon": "ε", "gap": "Validation gap", "accuracy": "Validation accuracy"}
    pairs = ("epsilon", "accuracy"), ("gap", "accuracy"), ("epsilon", "gap")
    for axes, (x, y) in zip(figure.subplots(1, 3), pairs, strict=True):
        for on_front, colour, legend in (False, GREY, "other trials"), (True, BLUE, "front"):
            part = trials[trials.on_front == on_front]
            axes.scatter(part[x], part[y], s=18, color=colour, label=legend)
        if y == "accuracy":
            axes.axhline(baseline, color=RED, linestyle="--", linewidth=1, label="majority class")
        axes.set(xlabel=labels[x], ylabel=labels[y])
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3,
        frameon=False,
    )


def search_progress(figure: SubFigure, hypervolumes: pd.Series) -> None:
    axes = figure.subplots()
    axes.step(hypervolumes.index, hypervolumes, where="post", color=BLUE)
    axes.set(xlabel="Trials", ylabel="Validation hypervolume")


def group_rates(figure: SubFigure, groups: pd.DataFrame) -> None:
    names = "positive_rate", "true_positive_rate", "false_positive_rate"
    titles = "Positive decisions", "True-positive rate", "False-positive rate"
    for axes, name, title in zip(figure.subplots(1, 3, sharey=True), names, titles, strict=True):
        axes.hlines(groups.index, groups[f"{name}_lower"], groups[f"{name}_upper"], color=BLUE)
        axes.plot(groups[name], groups.index, "o", color=BLUE)
        axes.set_yticks(groups.index, groups.group.str[:30], parse_math=False)
        axes.set(xlabel=title, xlim=(0, None), ylim=(len(groups) - 0.5, -0.5))


def _draw_curves(axes: Axes, table: pd.DataFrame, key: str, label: str) -> None:
    levels = np.unique(table.noise_variance)
    lines, names = [], []
    for name, curve in table.groupby(key, sort=False):
        places = np.searchsorted(levels, curve.noise_variance)
        sound = curve.reliable.to_numpy()
        (line,) = axes.plot(places[sound], curve.value[sound], marker="o", markersize=4)
        colour = line.get_color()
        axes.fill_between(
            places[sound], curve.lower[sound], curve.upper[sound], color=colour, alpha=0.18
        )
        if key == "group":
            axes.plot(places[~sound], curve.value[~sound], "^", color=colour, fillstyle="none")
        lines.append(line)
        names.append(f"\u200b{name[:60]}")  # matplotlib hides a name that starts with an underscore
    axes.set_xticks(range(len(levels)), [f"{level:g}" for level in levels])
    axes.set(xlabel="Noise variance, in standardised units", ylabel=label)
    if len(names) <= _MOST_NAMED:
        axes.legend(lines, names, frameon=False)
