"""The edge for readers: figures and the HTML page."""

from fairpriv_jax.report.page import Figure, Section, render

__all__ = ["Figure", "Section", "render"]
