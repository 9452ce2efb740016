"""The default Chernoff estimator's error and coverage, on pairs with a known answer."""

from collections.abc import Iterator

import jax
import numpy as np

from benchmarks.populations import cases
from benchmarks.timing import Row
from fairpriv_jax import chernoff_information

SEEDS = range(3000, 3005)


def measure() -> Iterator[Row]:
    """Chernoff estimates over five seeds: mean absolute error, and intervals that hold the truth"""
    held, widths = [], []
    for case in cases():
        truth = case.truth()
        runs = [chernoff_information(jax.random.key(s), *case.sample(s)) for s in SEEDS]
        values = np.array([run.value for run in runs])
        hits = [run.lower <= truth <= run.upper for run in runs]
        null = case.family == "one distribution"
        held += hits
        widths += [] if null else [(run.upper - run.lower) / truth for run in runs]
        yield {
            "family": case.family,
            "pair": case.name,
            "truth": truth,
            "mean": float(values.mean()),
            "error": f"C ≤ {values.max():.4f}"
            if null
            else f"{np.abs(values / truth - 1).mean():.1%}",
            "held": f"{sum(hits)}/{len(hits)}",
            "reliable": sum(int(run.reliable) for run in runs),
        }
    print(f"\nIntervals held the truth in {np.mean(held):.1%} of {len(held)} runs.")
    print(f"Their median width was {np.median(widths):.1%} of C.")
