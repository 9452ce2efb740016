"""One HTML page that needs no network. Every string in it is escaped unless it is `Markup`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import pandas as pd
from markupsafe import Markup


@dataclass(frozen=True)
class Figure:
    html: Markup
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    tables: Sequence[tuple[str, pd.DataFrame]] = ()


def render(
    title: str, findings: Sequence[str], sections: Sequence[Section], record: Mapping[str, str]
) -> str:
    """`record` lists the settings, versions and device."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fairpriv_jax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["cell"] = _cell
    template = environment.get_template("page.html")
    return template.render(title=title, findings=findings, sections=sections, record=record)


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return "–" if pd.isna(value) else f"{value:.4g}".replace("inf", "∞")
    return str(value)
