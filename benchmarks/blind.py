"""Group-blind `odds`, beside the best linear rule that a search of the population itself finds."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.optimize import differential_evolution
from scipy.special import expit

import fairpriv_jax
from benchmarks.timing import Row

SEEDS = range(1300, 1305)
ROWS, LIMIT = 50_000, 0.05
_FRESH_ROWS = 200_000
# From the label, the group and three columns of noise, to the columns.
POPULATIONS: dict[str, Callable[..., list]] = {
    "A biased column, and a proxy": lambda y, g, z: [1.4 * y + 0.8 * g + z[0], y + z[1], g + z[2]],
    "A biased column, and no proxy": lambda y, g, z: [1.8 * y + 1.2 * g + z[0], y + z[1], z[2]],
    "Noisier in one group": lambda y, g, z: [2 * y + (1 + 0.6 * g) * z[0], 1.2 * y + z[1], z[2]],
    "Weaker in one group": lambda y, g, z: [(1.6 - g) * y + z[0], y + z[1], 0.7 * g + z[2]],
    "Shifted causes": lambda y, g, z: [z[0] + 0.7 * g, z[1] + 0.3 * g, z[2] - 0.4 * g],
}


def drawn(seed: int, population: str, rows: int) -> pd.DataFrame:
    generator = np.random.default_rng(seed)
    groups, coins = generator.random(rows) < 0.35, generator.random(rows)
    labels = coins < 0.35 + 0.15 * groups
    x = np.array(POPULATIONS[population](labels, groups, generator.normal(size=(3, rows))))
    if population == "Shifted causes":
        labels = coins < expit([1.8, 1.0, 0.6] @ x - 0.8)
    return pd.DataFrame(x.T, columns=[*"abc"]).assign(label=1 * labels, group=1 * groups)


def best_linear(fresh: pd.DataFrame) -> float:
    x, cells = fresh[[*"abc"]].to_numpy("f"), (4 * fresh.group + 2 * fresh.label).to_numpy()

    def cost(rule: np.ndarray) -> float:
        accepted = x @ rule[:3].astype("f") > rule[3]
        counts = np.bincount(cells + accepted, minlength=8).reshape(2, 2, 2)
        gap = np.ptp(counts[..., 1] / counts.sum(-1), axis=0).max()
        return 5 * max(gap - LIMIT, 0) - np.trace(counts.sum(0)) / len(x)

    bounds = [(-1, 1)] * 3 + [(-2, 2)]
    return -differential_evolution(cost, bounds, maxiter=80, tol=0, polish=False, seed=0).fun


def measure() -> Iterator[Row]:
    """Group-blind odds at ε = 1 and a limit of 0.05, on 50,000 rows: over five seeds"""
    options = {"label": "label", "positive": 1, "group": "group", "group_blind": True}
    for population in POPULATIONS:
        fresh = drawn(0, population, _FRESH_ROWS)
        runs = pd.DataFrame(
            fairpriv_jax.train(
                drawn(seed, population, ROWS), test=fresh, metric="odds", seed=seed, **options
            ).summary
            for seed in SEEDS
        )
        yield {
            "population": population,
            "best linear rule": f"{100 * best_linear(fresh):.1f}",
            "ours": f"{100 * runs.test_accuracy.mean():.1f}",
            "at worst": f"{100 * runs.test_accuracy.min():.1f}",
            "gap": runs.test_gap.mean(),
            "largest gap": runs.test_gap.max(),
        }
