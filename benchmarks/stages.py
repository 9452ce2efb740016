"""Fairness stages beside AIF360's, on the same rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from benchmarks.timing import Row, added_megabytes, cold_and_warm, seconds
from fairpriv_jax import data, fairness
from fairpriv_jax.data.aif import as_aif360, as_predictions
from fairpriv_jax.dataset import Dataset

COLUMNS = "age", "education-num", "capital-gain", "capital-loss", "hours-per-week"
SIDES = {"unprivileged_groups": [{"sex": 0}], "privileged_groups": [{"sex": 1}]}


def _row(work: str, ours: object, peer: object) -> Row:
    (cold, warm), theirs = cold_and_warm(ours, repeats=9), seconds(peer)
    times = {"first call": cold, "ours": warm, "AIF360": theirs}
    return {
        "work": work,
        **{k: v * 1e3 for k, v in times.items()},
        "ratio": theirs / warm,
        "MB": added_megabytes(ours),
    }


def _repaired(rows: Dataset) -> jax.Array:
    return fairness.PaperRepair(0.8).fit(fairness.Exact(rows, 2)).transform(rows).features


def measure() -> Iterator[Row]:
    """Fairness stages: milliseconds"""
    from aif360.algorithms.postprocessing import RejectOptionClassification
    from aif360.algorithms.preprocessing import DisparateImpactRemover

    adult = data.load("adult").rows
    features = np.stack([adult.values[name] for name in COLUMNS], axis=1, dtype=np.float32)
    for count in 2_000, 39_000:
        rows = Dataset(features[:count], adult.labels[:count], adult.groups[:count])
        remover = DisparateImpactRemover(0.8)
        peer = partial(remover.fit_transform, as_aif360(remover, rows))
        yield _row(f"Repair, {count:,} rows by 5", partial(_repaired, rows), peer)

    logits = np.random.default_rng(0).normal(2.0 * adult.labels + adult.groups - 2).astype("f")
    for count in 600, 6_000:
        rows = Dataset(logits[:count], adult.labels[:count], adult.groups[:count])
        band = RejectOptionClassification(**SIDES)
        truth = as_aif360(band, replace(rows, features=rows.features[:, None]))
        peer = partial(band.fit, truth, as_predictions(band, rows.features, rows.groups))
        ours = partial(fairness.PaperRejectOption(1).fit, fairness.Exact(rows, 2))
        yield _row(f"Reject-option fit, {count:,} rows", ours, peer)
