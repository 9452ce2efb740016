"""`predict`: a saved model's decisions on raw rows."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax.data.cells import filled_rows
from fairpriv_jax.data.sources import Source, open_source
from fairpriv_jax.data.table import read_groups, read_values
from fairpriv_jax.errors import listed
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Coded, Column, Model, Numeric
from fairpriv_jax.model.saved import find_model
from fairpriv_jax.workflows.options import PredictOptions


@takes(PredictOptions)
def predict(model: Model | str | Path, rows: Source, options: PredictOptions) -> pd.DataFrame:
    """Decides raw rows. It warns of anything in them that the model cannot read as it was meant.

    Args:
        model: A model, or the folder or file that it was saved to.
        rows: A table with its columns, and its group unless it is group-blind.

    Returns:
        A `prediction` for each row, in the label's own values. An empty row gets none.

    Example:
        >>> model = fairpriv_jax.train("adult").model
        >>> sorted(set(fairpriv_jax.predict(model, "adult").prediction))
        ['<=50K', '>50K']
    """
    if isinstance(model, str | Path):
        model = Model.from_json(find_model(model).read_bytes())
    if options.module is not None:
        from fairpriv_jax.pipeline.learners.flax_network import with_module  # it loads JAX

        model = with_module(model, options.module)
    opened = open_source(rows, names=options.names)
    frame, layout = opened.frame, model.layout
    layout = replace(layout, decimal=options.decimal or layout.decimal)
    if isinstance(rows, tuple):
        layout = replace(layout, group="group")
    filled = filled_rows(frame)
    with opened.explaining():
        margins, doubts = score(
            replace(model, layout=layout), frame if filled.all() else frame[filled]
        )
    for doubt in (*opened.notes, *doubts):
        warnings.warn(doubt, stacklevel=3)
    decisions = np.full(len(frame), -1)
    decisions[filled] = margins > 0
    labels = pd.Series(layout.label_values, dtype=None if filled.all() else object)
    return pd.DataFrame({"prediction": labels.array.take(decisions, allow_fill=True)}, frame.index)


def score(model: Model, frame: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Each row's margin, and what the user should know about how the rows were read."""
    layout, doubts = model.layout, []
    groups, rest = np.zeros(len(frame), np.int32), len(layout.group_names)
    if not model.group_blind:
        found = read_groups(frame, layout)
        groups = found.recoded(layout.group_names, other=rest)
        if rest and (is_other := groups == rest).any():
            names = [found.names[c] if c >= 0 else "" for c in np.unique(found.codes[is_other])]
            doubts.append(
                f"{is_other.sum():,} of {len(frame):,} rows are in no group that the model names, "
                f"and get the common threshold: {listed(names)}."
            )
    values = read_values(frame, layout.columns, layout.decimal)
    doubts += filter(None, (_doubt(column, values[column.name]) for column in layout.columns))
    return model.margins(values, groups), doubts


def _doubt(column: Column, values: np.ndarray | Coded) -> str | None:
    """Names a column in which most cells tell the model nothing, or less than they should."""
    if isinstance(values, Coded):
        sizes = values.counts()
        each = Coded(np.arange(len(sizes)), values.names)
        is_new = each.recoded(getattr(column, "categories", ())) < 0
        rows, telling = len(values.codes), sizes.sum()
        blank, odd = rows - telling, sizes[is_new].sum()
        fault = f"unknown to the model, such as {listed(np.array(values.names)[is_new], 3)}"
    elif isinstance(column, Numeric) and column.knots:
        low, high = column.knots[0], column.knots[-1]
        rows, blank = len(values), np.isnan(values).sum()
        tells_sign_alone = high - low < 1e-9  # its other values were too rare to bound
        odd = 0 if tells_sign_alone else np.count_nonzero((values < low) | (values > high))
        telling = np.count_nonzero(values) - blank  # a zero is the same in any unit
        fault = f"beyond the model's bounds of {low:g} to {high:g}; check its unit"
    else:
        return None
    if 2 * (blank + odd) <= rows and (2 * odd <= telling or 100 * odd <= rows):
        return None
    faults = [f"{count:,} are {what}" for count, what in ((blank, "blank"), (odd, fault)) if count]
    return f"Of the {rows:,} cells in column {column.name!r}, {' and '.join(faults)}."
