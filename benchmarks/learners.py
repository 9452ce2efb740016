"""Each learner with no tuning, on rows whose signal is in products of columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier

import fairpriv_jax
from benchmarks.timing import Row
from fairpriv_jax import networks

SEEDS = range(1000, 1003)
ROWS = 50_000  # to train on, and as many again to test on
# Columns, products of two of them, and the standard deviations of the products' sum and of a
# linear term in the true logit.
POPULATIONS = [(4, 1, 3, 0), (6, 3, 3, 0), (10, 3, 3, 1.5), (20, 5, 4, 2)]
LEARNERS = {"MLP": networks.MLP((16,)), "scorecard": None}


def made_up(seed: int, columns: int, products: int, size: float, linear: float) -> pd.DataFrame:
    """Gaussian columns in unlike units. The group tells nothing about the label."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(2 * ROWS, columns))
    pairs = x[:, : 2 * products : 2] * x[:, 1 : 2 * products : 2]
    trend = x @ generator.normal(size=columns)
    logits = size * pairs.sum(1) / products**0.5 + linear * trend / trend.std()
    units = 10 ** generator.uniform(-2, 5, columns)
    frame = pd.DataFrame(units * (x + generator.choice([0, 4], columns))).add_prefix("x")
    labels = generator.random(len(x)) < expit(logits)
    return frame.assign(group=generator.choice(["a", "b"], len(x)), label=labels.astype(int))


def _accuracies(frame: pd.DataFrame, seed: int) -> dict[str, float]:
    training, fresh, columns = frame[:ROWS], frame[ROWS:], frame.columns[:-2]
    trees = HistGradientBoostingClassifier(random_state=seed).fit(training[columns], training.label)
    found = {"boosted trees, not private": trees.score(fresh[columns], fresh.label)}
    options = {"label": "label", "positive": 1, "group": "group", "max_gap": 1.0, "seed": seed}
    for name, model in LEARNERS.items():
        trained = fairpriv_jax.train(training, model=model, test=fresh, **options)
        found[name] = trained.summary["test_accuracy"]
    return found


def measure() -> Iterator[Row]:
    """Learners at ε = 1, on 50,000 rows: accuracy on fresh rows, as means over three seeds"""
    for population in POPULATIONS:
        runs = 100 * pd.DataFrame([_accuracies(made_up(s, *population), s) for s in SEEDS])
        shortfall = runs["boosted trees, not private"] - runs.MLP
        columns, products, _, linear = population
        yield {
            "columns": columns,
            "products": products,
            "linear term": "yes" if linear else "no",
            **runs.mean().map("{:.2f}".format),
            "MLP's shortfall": f"{shortfall.mean():.2f}",
            "at worst": f"{shortfall.max():.2f}",
        }
