"""The report's figures, drawn from the workflows' tables."""

import base64
import io
import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup, escape
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Names from a user's table are text, never TeX, and the browser's fonts draw them.
_STYLE = rc_context(
    {
        "text.parse_math": False,
        "svg.fonttype": "none",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
)
_BLUE, _GREY, _RED = "#1f66b0", "#b4bac3", "#c8372d"


@_STYLE
def chernoff_curves(curves: pd.DataFrame, differences: pd.DataFrame) -> Markup:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_curves(left, curves, "group", "Chernoff information (nats)")
    _draw_curves(right, differences, "groups", "Difference (nats)")
    right.axhline(0, color=_GREY, linewidth=1, zorder=0)
    left.set_ylim(bottom=0)
    return _image(figure, "Each group's Chernoff information, and their difference, against noise")


@_STYLE
def fairness_accuracy(curves: pd.DataFrame, rate: str) -> Markup:
    figure = Figure(figsize=(10, 6), layout="constrained")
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
    return _image(figure, "Accuracy against the gap, at each noise level")


@_STYLE
def trade_offs(trials: pd.DataFrame, baseline: float) -> Markup:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    labels = {"epsilon": "ε", "gap": "Validation gap", "accuracy": "Validation accuracy"}
    pairs = ("epsilon", "accuracy"), ("gap", "accuracy"), ("epsilon", "gap")
    for axes, (x, y) in zip(figure.subplots(1, 3), pairs, strict=True):
        for on_front, colour, legend in (False, _GREY, "other trials"), (True, _BLUE, "front"):
            part = trials[trials.on_front == on_front]
            axes.scatter(part[x], part[y], s=18, color=colour, label=legend)
        if y == "accuracy":
            axes.axhline(baseline, color=_RED, linestyle="--", linewidth=1, label="majority class")
        axes.set(xlabel=labels[x], ylabel=labels[y])
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=3,
        frameon=False,
    )
    return _image(figure, "Each pair of accuracy, gap and ε, for every trial")


@_STYLE
def search_progress(hypervolumes: pd.Series) -> Markup:
    figure = Figure(figsize=(10, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.step(hypervolumes.index, hypervolumes, where="post", color=_BLUE)
    axes.set(xlabel="Trials", ylabel="Validation hypervolume")
    return _image(figure, "Hypervolume against the number of trials")


def front_cloud(trials: pd.DataFrame) -> Markup:
    """An interactive 3-D plot, with its script inside it."""
    labels = np.array(["<br>".join(_lines(row)) for row in trials.to_dict("records")])
    figure = go.Figure()
    for on_front, colour, name in (False, _GREY, "other trials"), (True, _BLUE, "front"):
        rows = (trials.on_front == on_front).to_numpy()
        figure.add_scatter3d(
            x=trials.epsilon[rows],
            y=trials.gap[rows],
            z=trials.accuracy[rows],
            text=labels[rows],
            hoverinfo="text",
            name=name,
            mode="markers",
            marker={"color": colour, "size": 5 if on_front else 3},
        )
    front = trials[trials.on_front]
    figure.add_mesh3d(
        x=front.epsilon,
        y=front.gap,
        z=front.accuracy,
        color=_BLUE,
        opacity=0.25,
        name="surface through the front",
        showlegend=True,
        hoverinfo="skip",
    )
    figure.update_layout(
        template="plotly_white",
        height=520,
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
        legend={"y": 0.9},
        scene={
            "xaxis_title": "ε",
            "yaxis_title": "gap",
            "zaxis_title": "accuracy",
            "camera": {"eye": {"x": -1.5, "y": -1.5, "z": 0.7}, "center": {"z": -0.15}},
        },
    )
    return Markup(
        figure.to_html(full_html=False, include_plotlyjs=True, config={"displaylogo": False})
    )


def _lines(row: Mapping[str, object]) -> list[str]:
    texts = {k: f"{v:.4g}" if isinstance(v, float) else escape(v) for k, v in row.items()}
    return [f"{name.replace('_', ' ')}: {text}" for name, text in texts.items()]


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
        names.append(f"\u200b{name}")  # matplotlib hides a name that starts with an underscore
    axes.set_xticks(range(len(levels)), [f"{level:g}" for level in levels])
    axes.set(xlabel="Noise variance, in standardised units", ylabel=label)
    axes.legend(lines, names, frameon=False)


def _image(figure: Figure, description: str) -> Markup:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="svg")
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(description, encoded)
