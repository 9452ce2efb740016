"""What protecting a whole person costs, on a table of hospital stays in which patients return."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax.data.table import read_values
from fairpriv_jax.model import Model

SEEDS = range(900, 905)
PERSON = "patient_nbr"
_OPTIONS = {"label": "readmitted", "positive": "<30", "group": "gender", "max_gap": 1.0}
_CODES = "diag_1,diag_2,diag_3,admission_type_id,discharge_disposition_id,admission_source_id"


def read_stays(path: Path) -> pd.DataFrame:
    """UCI's Diabetes 130-US Hospitals, in the order of the stays, with a label of two values."""
    stays = pd.read_csv(path, keep_default_na=False, na_values="?", low_memory=False)
    stays = stays.sort_values("encounter_id").drop(columns="encounter_id")
    return stays.assign(readmitted=np.where(stays.readmitted == "<30", "<30", "later or never"))


def auc(model: Model, stays: pd.DataFrame) -> float:
    layout = model.layout
    in_no_group = np.full(len(stays), len(layout.group_names))
    logits = model.logits(read_values(stays, layout.columns, layout.decimal), in_no_group)
    return roc_auc_score(stays.readmitted == "<30", logits)


def _aucs(stays: pd.DataFrame, seed: int) -> dict[str, float]:
    patients = np.random.default_rng(seed).permutation(stays[PERSON].unique())
    is_held_out = stays[PERSON].isin(patients[: len(patients) // 5])
    training, test = stays[~is_held_out], stays[is_held_out]
    options = _OPTIONS | {"categorical": _CODES, "test": test, "seed": seed}
    by_person = fairpriv_jax.train(training, person=PERSON, **options).model
    by_row = fairpriv_jax.train(training.drop_duplicates(PERSON), exclude=PERSON, **options).model
    found = {}
    for name, rows in {"all stays": test, "first stays": test.drop_duplicates(PERSON)}.items():
        ours, theirs = 100 * auc(by_person, rows), 100 * auc(by_row, rows)
        found |= {
            f"{name}: by person": ours,
            f"{name}: by first row": theirs,
            f"{name}: difference": ours - theirs,
        }
    return found


def measure(folder: Path) -> Iterator[Row]:
    """Training by person, and on each patient's first row: AUC on held-out patients, at ε = 1"""
    stays, runs = read_stays(next(folder.rglob("diabetes.csv.gz"))), []
    for seed in SEEDS:
        runs.append(_aucs(stays, seed))
        yield {"seed": seed, **{name: f"{value:.2f}" for name, value in runs[-1].items()}}
    means = {
        name: f"{own.mean():.2f} ± {own.std():.2f}" for name, own in pd.DataFrame(runs).items()
    }
    yield {"seed": "mean ± standard deviation", **means}
