"""A scorecard's curves, as small drawings in the page. Matplotlib would take seconds over them."""

from typing import Any, NamedTuple

import numpy as np

from fairpriv_jax.model import Column, Numeric

_MOST_COLUMNS, _MOST_CATEGORIES = 48, 10
_TICKS = np.array([0.1, 0.5, 0.9])  # along the knots


class Panel(NamedTuple):
    """Positions are from 0 to 1, and `reach` logits either way fill the panel."""

    name: str
    reach: float
    line: list[tuple[float, float]]
    ticks: list[tuple[float, str]]
    bars: list[tuple[str, float]]


def panels(columns: tuple[Column, ...], scorer: Any) -> list[Panel]:
    """The columns whose scores range the most, in their order."""
    scores = [own - mean for own, mean in zip(scorer.scores, scorer.means, strict=True)]
    shown = np.argsort([-np.ptp(own) for own in scores], kind="stable")[:_MOST_COLUMNS]
    return [_panel(columns[index], scores[index]) for index in np.sort(shown)]


def _labels(values: np.ndarray) -> list[str]:
    """With the fewest digits that keep them apart."""
    for digits in range(2, 13):
        rounded = [float(f"{value:.{digits}g}") for value in values]
        if len(set(rounded)) == len(values):
            break
    return [f"{value:.12g}" for value in rounded]


def _panel(column: Column, scores: np.ndarray) -> Panel:
    reach = max(np.ceil(2 * np.abs(scores).max()) / 2, 0.5)
    heights = (scores / reach + 1) / 2
    if isinstance(column, Numeric):
        knots = np.array(column.knots)
        places = np.linspace(0, 1, len(knots))
        ticks = list(zip(_TICKS.tolist(), _labels(np.interp(_TICKS, places, knots)), strict=True))
        return Panel(column.name, reach, list(zip(places, heights, strict=False)), ticks, [])
    names = [*(column.categories or ()), "(other or missing)"]
    largest = np.argsort(-np.abs(scores), kind="stable")[:_MOST_CATEGORIES]
    bars = [(names[index], heights[index]) for index in largest[np.argsort(-scores[largest])]]
    return Panel(column.name, reach, [], [], bars)
