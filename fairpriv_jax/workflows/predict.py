"""`predict`: a saved model's decisions on raw rows."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairpriv_jax.data.cells import filled_rows
from fairpriv_jax.data.sources import Source, open_source
from fairpriv_jax.data.table import read_groups, read_values
from fairpriv_jax.errors import listed, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.model import Coded, Column, Model, Numeric, Values
from fairpriv_jax.model.saved import find_model
from fairpriv_jax.workflows.options import PredictOptions

_MOST_REASONS = 100


@takes(PredictOptions)
def predict(model: Model | str | Path, rows: Source, options: PredictOptions) -> pd.DataFrame:
    """Decides raw rows. It warns of anything in them that the model cannot read as it was meant.

    Args:
        model: A model, or the folder or file that it was saved to.
        rows: A table with its columns, and its group unless it is group-blind.

    Returns:
        A `prediction` for each row, in the label's own values, and any `probability` and
        `reason_1` onward. An empty row gets none.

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
    require(
        options.reasons in range(_MOST_REASONS + 1),
        f"reasons must be a whole number from 0 to {_MOST_REASONS}, not {options.reasons!r}.",
    )
    require(
        not options.reasons or hasattr(model.scorer, "contributions"),
        "Only a scorecard gives exact reasons, and this model is a network.",
    )
    opened = open_source(rows, names=options.names)
    frame, layout = opened.frame, model.layout
    layout = replace(layout, decimal=options.decimal or layout.decimal)
    if isinstance(rows, tuple):
        layout = replace(layout, group="group")
    filled = filled_rows(frame)
    with opened.explaining():
        values, groups, doubts = read_rows(
            replace(model, layout=layout), frame if filled.all() else frame[filled]
        )
    if (options.scores or options.reasons) and not model.calibration.fitted:
        doubts.append(
            "This model is from version 0.1, so its probabilities are not calibrated, and its "
            "reasons compare with a curve's mean and not the average person. Train it again."
        )
    for doubt in (*opened.notes, *doubts):
        warnings.warn(doubt, stacklevel=3)

    def spread(own: np.ndarray, blank: float = -1) -> np.ndarray:
        whole = np.full(len(frame), blank, np.result_type(own, np.int8))
        whole[filled] = own
        return whole

    logits = model.logits(values, groups)
    decisions = spread(model.decider.margins(logits, groups) > 0)
    labels = pd.Series(layout.label_values, dtype=None if filled.all() else object)
    found = {"prediction": labels.array.take(decisions, allow_fill=True)}
    if options.scores:
        found["probability"] = spread(model.calibration.probabilities(logits, groups), np.nan)
    if options.reasons:
        names = pd.array([column.name for column in layout.columns], str)
        lowest = model.over_places(
            partial(_reasons, model.scorer, int(options.reasons)), values, groups
        )
        for rank, own in enumerate(lowest.T, 1):
            found[f"reason_{rank}"] = names.take(spread(own), allow_fill=True)
    return pd.DataFrame(found, frame.index)


def _reasons(scorer: Any, count: int, places: np.ndarray) -> np.ndarray:
    """The columns that most lower each row's score, and then −1 where no more lower it."""
    parts = np.pad(scorer.contributions(places), ((0, 0), (0, count)))
    order = np.argsort(parts, axis=1, kind="stable")[:, :count]
    return np.where(np.take_along_axis(parts, order, 1) < 0, order, -1)


def read_rows(model: Model, frame: pd.DataFrame) -> tuple[Values, np.ndarray, list[str]]:
    """The rows' values and groups, and what the user should know about how they were read."""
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
    return values, groups, doubts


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
