"""Turns plots into a matplotlib figure, or into an image inside a page."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup
from matplotlib import rc_context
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


class ShownFigure(Figure):
    """A notebook shows it whether or not pyplot has been imported."""

    @_STYLE
    def _repr_svg_(self) -> str:
        buffer = io.StringIO()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.savefig(buffer, format="svg")
        return buffer.getvalue()


@dataclass(frozen=True)
class Plot:
    draw: Callable[..., None]  # one of `plots`
    arguments: tuple[Any, ...]
    height: float  # in inches, for a width of 10
    caption: str

    def html(self) -> Markup:
        encoded = base64.b64encode(drawn([self])._repr_svg_().encode()).decode()
        return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(
            self.caption, encoded
        )


@_STYLE
def drawn(plots: Sequence[Plot]) -> ShownFigure:
    """The plots, one below another."""
    heights = [plot.height for plot in plots]
    figure = ShownFigure(figsize=(10, sum(heights)), layout="constrained")
    parts = figure.subfigures(len(plots), squeeze=False, height_ratios=heights)
    for plot, part in zip(plots, parts.flat, strict=True):
        plot.draw(part, *plot.arguments)
    return figure
