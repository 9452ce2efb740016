"""`predict`: a saved model's decisions on raw rows."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairpriv_jax.data import Source
from fairpriv_jax.data.cells import filled_rows, listed
from fairpriv_jax.data.numbers import Mark
from fairpriv_jax.data.sources import open_source
from fairpriv_jax.data.table import read_groups, read_values, strange_names
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline import Released

if TYPE_CHECKING:
    from fairpriv_jax.pipeline import Model

MODEL = "release/model.json"


def predict(
    model: "Model | Released | str | Path", rows: Source, *, decimal: Mark | None = None
) -> pd.DataFrame:
    """A `prediction` for each raw row, in the label's own values. An empty row gets none."""
    if isinstance(model, str | Path):
        model = Released.from_json(_model_path(model).read_bytes())
    frame = open_source(rows).frame
    layout = replace(model.layout, decimal=decimal or model.layout.decimal)
    if isinstance(rows, tuple):
        layout = replace(layout, group="group")
    filled = filled_rows(frame)
    kept = frame if filled.all() else frame[filled]
    groups = np.zeros(len(kept), np.int32) if model.group_blind else read_groups(kept, layout)
    values = read_values(kept, layout)
    for column in layout.columns:
        if unknown := strange_names(column, values):
            message = f"The model knows no value of column {column.name!r}: {listed(unknown)}."
            warnings.warn(message, stacklevel=2)
    decisions = np.full(len(frame), -1)
    decisions[filled] = model.decide(values, groups)
    labels = pd.Series(layout.label_values, dtype=None if filled.all() else object)
    return pd.DataFrame({"prediction": labels.array.take(decisions, allow_fill=True)}, frame.index)


def _model_path(path: str | Path) -> Path:
    """The model file, given itself, its folder, or the folder of the whole run."""
    places = [Path(path), Path(path, MODEL), Path(path, Path(MODEL).name)]
    found = [place for place in places if place.is_file()]
    require(found, f"There is no model at {path}; give the folder that train or study wrote.")
    return found[0]
