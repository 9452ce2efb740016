"""What `train` achieves with every stage covered, on Adult and on tables without a schema."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax import data, fairness
from fairpriv_jax.dataset import Dataset

SEEDS = range(700, 705)
ADULT = [  # ε, the metric and its limit, and whether it is group-blind
    (1.0, "parity", 0.01, False),
    (1.0, "parity", 0.05, False),
    (0.1, "parity", 0.05, False),
    (1.0, "parity", 0.01, True),
    (1.0, "parity", 0.051, True),
    (1.0, "odds", 0.046, True),
]
# Rows, numeric columns, categorical columns, groups, and the true logit's standard deviation.
TABLES = [
    (20_000, 4, 2, 2, 2),
    (20_000, 12, 12, 2, 4),
    (25_000, 50, 0, 2, 3),
    (60_000, 25, 15, 4, 5),
]


def made_up(
    seed: int, rows: int, numeric: int, named: int, groups: int, spread: int
) -> pd.DataFrame:
    """A table on which logistic regression is the true model, and so is hardest to match."""
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, rows)
    effects = generator.normal(size=numeric)
    x = generator.normal(size=(rows, numeric)) + generator.normal(0, 0.5, (rows, 1))
    x += 0.3 * np.outer(group / groups, np.sign(effects))
    x[:, ::3] = np.exp(x[:, ::3] / 2)
    logits = x @ effects
    units = 10 ** generator.uniform(-2, 5, numeric)
    frame = pd.DataFrame(units * (x + generator.choice([0, 4, 100], numeric))).add_prefix("x")
    for column, size in enumerate(generator.integers(2, 25, named)):
        codes = generator.choice(size, rows, p=generator.dirichlet(np.ones(size)))
        frame[f"c{column}"] = np.char.add("kind ", codes.astype(str))
        logits += generator.normal(0, 0.7, size)[codes]
    chances = expit(spread * (logits - logits.mean()) / logits.std() - 1)
    return frame.assign(group=group, label=(generator.random(rows) < chances).astype(int))


def plain_accuracy(frame: pd.DataFrame, held: np.ndarray, label: str, group: str) -> float:
    """Of scikit-learn's logistic regression, with the best thresholds for a gap of 0.05."""
    from sklearn.linear_model import LogisticRegression

    x = pd.get_dummies(frame.drop(columns=[label, group])).astype(float)
    x = ((x - x.mean()) / x.std()).fillna(0).to_numpy()
    y, groups = (pd.factorize(frame[name], sort=True)[0] for name in (label, group))
    logits = LogisticRegression(max_iter=1000).fit(x[~held], y[~held]).decision_function(x)
    evidence = fairness.Exact(Dataset(logits[~held], y[~held], groups[~held]), groups.max() + 1)
    rule = fairness.GroupThresholds(fairness.Limit(0.05, margin=0.0)).fit(evidence)
    return float((rule.decide(logits[held], groups[held]) == y[held]).mean())


def _means(table: str, frame: pd.DataFrame, beside_plain: bool, **options: object) -> Row:
    figures = []
    for seed in SEEDS:
        held = np.random.default_rng(seed).permutation(len(frame)) < len(frame) // 5
        found = fairpriv_jax.train(frame[~held], test=frame[held], delta=1e-5, seed=seed, **options)
        plain = (
            plain_accuracy(frame, held, options["label"], options["group"])
            if beside_plain
            else np.nan
        )
        figures.append(
            [100 * found.summary["test_accuracy"], found.summary["test_gap"], 100 * plain]
        )
    accuracy, gap, plain = np.mean(figures, axis=0)
    return {
        "table": table,
        "accuracy": f"{accuracy:.2f}",
        "gap": gap,
        "not private": f"{plain:.2f}",
    }


def measure() -> Iterator[Row]:
    """Trained models: mean test figures over five 80/20 splits"""
    adult, schema = data.load("adult").frame, "adult"
    for epsilon, metric, gap, blind in ADULT:
        name = f"Adult, ε {epsilon:g}, {metric} gap {gap:g}" + ", group-blind" * blind
        yield _means(
            name,
            adult,
            False,
            schema=schema,
            epsilon=epsilon,
            metric=metric,
            max_gap=gap,
            group_blind=blind,
        )
    for seed, shape in enumerate(TABLES, 800):
        name = "{:,} rows, {} numeric and {} categorical columns, {} groups".format(*shape)
        yield _means(name, made_up(seed, *shape), True, label="label", positive=1, group="group")
