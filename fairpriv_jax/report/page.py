"""HTML that needs no network. Every string in it is escaped unless it is `Markup`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import pandas as pd
from markupsafe import Markup

from fairpriv_jax.report.cloud import front_cloud
from fairpriv_jax.report.curves import Panel
from fairpriv_jax.report.figure import Plot

Answers = Mapping[str, Sequence[str]]
"""Findings, under the question that they answer."""


@dataclass(frozen=True)
class Cloud:
    trials: pd.DataFrame
    caption: str

    def html(self) -> Markup:
        return front_cloud(self.trials)


@dataclass(frozen=True)
class Curves:
    panels: Sequence[Panel]
    caption: str

    def html(self) -> Markup:
        return Markup(_template("curves.html").render(panels=self.panels))


@dataclass(frozen=True)
class Listing:
    """A table. One of trials can be filtered by its `epsilon`, `gap` and `on_front`."""

    heading: str
    frame: pd.DataFrame
    is_trials: bool = False
    is_folded: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    figures: Sequence[Plot | Cloud | Curves] = ()
    tables: Sequence[Listing] = ()


def render(
    title: str, answers: Answers, sections: Sequence[Section], record: Mapping[str, str]
) -> str:
    """A whole page. `record` lists the settings, versions and device."""
    return _template("page.html").render(
        title=title, answers=answers, sections=sections, record=record
    )


def render_brief(title: str, answers: Answers, sections: Sequence[Section]) -> str:
    """The findings, and each section's first plot, with no script or style, for a notebook."""
    firsts = (figure for section in sections for figure in section.figures[:1])
    figures = [figure for figure in firsts if not isinstance(figure, Curves)]
    return _template("brief.html").render(title=title, answers=answers, figures=figures)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairpriv_jax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["cell"] = _cell
    return environment.get_template(name)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if pd.isna(value) else f"{value:.4g}".replace("inf", "∞")
    return str(value)
