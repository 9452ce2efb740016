"""The edge for readers: plots and the HTML page."""

from fairpriv_jax.report.figure import Plot, drawn
from fairpriv_jax.report.page import Answers, Cloud, Listing, Section, render, render_brief

__all__ = ["Answers", "Cloud", "Listing", "Plot", "Section", "drawn", "render", "render_brief"]
