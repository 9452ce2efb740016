"""The hypervolume that each optimiser reaches with the same number of evaluations."""

from collections.abc import Iterator

import moocore
import numpy as np

from benchmarks.optimisers import OPTIMISERS
from benchmarks.timing import Row

EVALUATIONS, SEEDS = 40, range(3)
# BoTorch's test function, its arguments, and the noise's standard deviation in each objective.
PROBLEMS = {
    "DTLZ2, 6 inputs, 3 objectives": ("DTLZ2", {"dim": 6, "num_objectives": 3}, 0.0),
    "Vehicle safety": ("VehicleSafety", {}, 0.0),
    "Branin-Currin, noise 5% of range": ("BraninCurrin", {}, (15.19, 0.63)),
}


def reached(problem: tuple, optimiser: str, seed: int, evaluations: int = EVALUATIONS) -> float:
    """Of the noise-free outcomes at the inputs that the optimiser tried."""
    import torch
    from botorch.test_functions import multi_objective

    name, arguments, noise = problem
    function, generator = getattr(multi_objective, name)(**arguments), np.random.default_rng(seed)
    (low, high), reference = function.bounds.numpy(), function.ref_point.numpy()

    def truth(units: np.ndarray) -> np.ndarray:
        return function(torch.tensor(np.clip(low + (high - low) * units, low, high))).numpy()

    def observed(units: np.ndarray) -> np.ndarray:
        return generator.normal(truth(units), noise)

    inputs = OPTIMISERS[optimiser](observed, function.dim, reference, evaluations, seed)
    return moocore.hypervolume(truth(inputs), ref=reference)


def measure() -> Iterator[Row]:
    """Hypervolume after 40 evaluations: means over three seeds"""
    for title, problem in PROBLEMS.items():
        means = {name: np.mean([reached(problem, name, s) for s in SEEDS]) for name in OPTIMISERS}
        yield {"problem": title, **{name: f"{mean:.4g}" for name, mean in means.items()}}
