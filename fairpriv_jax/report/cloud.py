"""The front in three dimensions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from fairpriv_jax.report.plots import BLUE, GREY


def front_cloud(trials: pd.DataFrame) -> Markup:
    """An interactive 3-D plot, with its script inside it."""
    import plotly.graph_objects as go

    labels = np.array(["<br>".join(_lines(row)) for row in trials.to_dict("records")])
    figure = go.Figure()
    for on_front, colour, name in (False, GREY, "other trials"), (True, BLUE, "front"):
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
        color=BLUE,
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
    # The buttons are listed, so that none can offer to upload the figures.
    config = {"displaylogo": False, "modeBarButtons": [["toImage", "resetCameraDefault3d"]]}
    return Markup(figure.to_html(full_html=False, include_plotlyjs=True, config=config))


def _lines(row: Mapping[str, object]) -> list[str]:
    texts = {k: f"{v:.4g}" if isinstance(v, float) else escape(v) for k, v in row.items()}
    return [f"{name.replace('_', ' ')}: {text}" for name, text in texts.items()]
