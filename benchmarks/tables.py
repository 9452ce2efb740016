"""The scorecard with no schema, beside DP-EBM and boosted trees, on real and on hard tables."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax.workflows import ranking

SEEDS = range(1400, 1403)
# Each file's name, its positive rows, its group, and the columns that are no features.
REAL = {
    "dutch-census.csv.gz": ("occupation == 1", "sex", "occupation"),
    "cardio.csv.gz": ("cardio == 1", "gender", "cardio id"),
    "diabetes.csv.gz": ("readmitted == '<30'", "gender", "readmitted encounter_id patient_nbr"),
    "bank-additional-full.csv.gz": ("y == 'yes'", "marital", "y"),
    "hsls.csv.gz": ("gradebin == 1", "racebin", "gradebin row"),
    "meps21.csv.gz": ("UTILIZATION == 1", "RACE", "UTILIZATION PERWT16F"),
    "communities_with_header.csv": (
        "ViolentCrimesPerPop > 0.15",
        "racepctblack > 0.06",
        "ViolentCrimesPerPop state county community communityname fold",
    ),
    "student-por.csv": ("higher == 'yes'", "sex", "higher"),
}


def _labelled(frame: pd.DataFrame, positive: str, group: str, dropped: str) -> pd.DataFrame:
    features = frame.drop(columns=[*dropped.split(), group], errors="ignore").copy()
    return features.assign(group=frame.eval(group).astype(str), label=1 * frame.eval(positive))


def real_tables(folder: Path | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Adult, and those of `REAL` that lie anywhere under the folder."""
    adult = pd.read_csv(files("fairpriv_jax") / "data/builtin/adult.csv.gz", na_values="?")
    yield "adult", _labelled(adult, "income == '>50K'", "sex", "income fnlwgt")
    for name, roles in REAL.items():
        for path in folder.rglob(name) if folder else ():
            frame = pd.read_csv(path, sep=None, engine="python", na_values="?")
            frame = frame.rename(columns=str.strip)
            if "patient_nbr" in frame:  # its hundreds of codes hurt the trees, so it goes both ways
                frame = frame.drop_duplicates("patient_nbr")
                plain = frame.drop(columns=["diag_1", "diag_2", "diag_3"])
                yield "diabetes, without diagnosis codes", _labelled(plain, *roles)
            yield name.split(".")[0], _labelled(frame, *roles)


def made_up(
    seed: int, rows: int, columns: int, correlation: float, logit: Callable
) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    shared, own = np.split(generator.normal(size=(rows, columns + 1)), [1], axis=1)
    x = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    frame = pd.DataFrame(x * 10 ** generator.uniform(-2, 4, columns)).add_prefix("x")
    labels = generator.random(rows) < expit(logit(x.T))
    return frame.copy().assign(group=generator.choice(["a", "b"], rows), label=1 * labels)


HARD = {
    "two pairs of 12 columns": (
        50_000,
        12,
        0.0,
        lambda x: 1.2 * x[1] * x[7] + 1.5 * np.sin(x[3] + x[9]) * (x[9] > 0) + 0.6 * x[0],
    ),
    "12 columns correlated at 0.98": (20_000, 12, 0.98, lambda x: 5 * (x[::2] - x[1::2]).sum(0)),
    "1,000 columns, one strong": (5_000, 1000, 0.0, lambda x: 2.5 * x[613]),
}


def _ours(training: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    roles = {"label": "label", "positive": 1, "group": "group", "max_gap": 1.0}
    codes = list(training.filter(like="diag_"))  # Diabetes mixes numbers and words in these
    model = fairpriv_jax.train(training, test=test, categorical=codes, seed=seed, **roles).model
    return fairpriv_jax.predict(model, test, scores=True).probability.to_numpy()


def _trees(training: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    x = pd.concat([training, test]).drop(columns="label")
    for name in x.select_dtypes(exclude="number"):  # it takes up to 255 categories
        x[name] = pd.Categorical(x[name].where(x[name].isin(x[name].value_counts().index[:250])))
    trees = HistGradientBoostingClassifier(random_state=seed)
    return trees.fit(x[: len(training)], training.label).predict_proba(x[len(training) :])[:, 1]


def _ebm(training: pd.DataFrame, test: pd.DataFrame, seed: int) -> np.ndarray:
    """It reads each column's kind and bounds from the rows for free, and takes no missing cell."""
    from interpret.privacy import DPExplainableBoostingClassifier

    x = pd.concat([training, test]).drop(columns="label")
    x = x.fillna(x.median(numeric_only=True)).fillna("missing")
    ebm = DPExplainableBoostingClassifier(epsilon=1.0, delta=1e-5, random_state=seed)
    return ebm.fit(x[: len(training)], training.label).predict_proba(x[len(training) :])[:, 1]


def _compared(name: str, table: Callable[[int], pd.DataFrame]) -> Row:
    runs = []
    for seed in SEEDS:
        frame = table(seed)
        held = np.random.default_rng(seed).random(len(frame)) < 0.2
        labels, found = frame.label[held].to_numpy(), {}
        for learner, fit in {"trees": _trees, "DP-EBM": _ebm, "ours": _ours}.items():
            with warnings.catch_warnings(action="ignore"):
                scores = fit(frame[~held], frame[held], seed)
            found[f"{learner} AUC"] = 100 * roc_auc_score(labels, scores)
            found[f"{learner} accuracy"] = 100 * np.mean((scores > 0.5) == labels)
        runs.append(found | {"calibration": ranking.figures(scores, labels)["calibration_error"]})
    means = pd.DataFrame(runs).mean()
    figures = {key: f"{mean:.{3 if mean < 1 else 2}f}" for key, mean in means.items()}
    return {"table": name, "rows": f"{len(frame):,}", **figures}


def measure(folder: Path | None) -> Iterator[Row]:
    """With no schema or gap limit, at ε = 1: test figures, as means over three splits"""
    for name, frame in real_tables(folder):
        yield _compared(name, lambda seed, frame=frame: frame)
    for name, (rows, columns, correlation, logit) in HARD.items():
        shape = {"rows": rows, "columns": columns, "correlation": correlation, "logit": logit}
        yield _compared(name, partial(made_up, **shape))
