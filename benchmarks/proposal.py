"""One refit and proposal, with 6 inputs and 3 objectives, against BoTorch's qLogEHVI."""

import warnings
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from benchmarks.timing import Row, cold_and_warm
from fairpriv_jax import pareto

REFERENCE = [1.5, 1.5, 1.5]


def dtlz2(x: np.ndarray) -> np.ndarray:
    radius = 1 + ((x[:, 2:] - 0.5) ** 2).sum(1, keepdims=True)
    a, b = x[:, :2].T * np.pi / 2
    return radius * np.stack([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)], axis=1)


def searched(observations: int) -> pareto.Search:
    """A search that has run its opening design and then random trials."""
    search = pareto.start(jax.random.key(0), [(0, 1)] * 6, reference=REFERENCE, evaluations=256)
    drawn = np.random.default_rng(0).random((observations - len(search.design), 6))
    inputs = np.vstack([search.design, drawn])
    return pareto.tell(search, inputs, dtlz2(inputs))


def botorch_proposal(search: pareto.Search) -> None:
    import torch
    from botorch import fit_gpytorch_mll
    from botorch.acquisition.multi_objective.logei import qLogExpectedHypervolumeImprovement
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
    from gpytorch.mlls import ExactMarginalLogLikelihood

    x, y, reference = map(torch.tensor, (search.inputs, -search.outcomes, -search.reference))
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    boxes = FastNondominatedPartitioning(reference, y)
    acquisition = qLogExpectedHypervolumeImprovement(model, reference, boxes)
    bounds = torch.tensor([[0.0] * 6, [1.0] * 6], dtype=torch.float64)
    optimize_acqf(
        acquisition, bounds, q=1, num_restarts=8, raw_samples=512, options={"maxiter": 30}
    )


def measure() -> Iterator[Row]:
    """Search: milliseconds for one refit and proposal"""
    for observations in 50, 200:
        search = searched(observations)
        cold, warm = cold_and_warm(partial(pareto.ask, jax.random.key(1), search))
        with warnings.catch_warnings(action="ignore"):
            _, peer = cold_and_warm(partial(botorch_proposal, search))
        yield {
            "observations": observations,
            "compile s": cold - warm,
            "ours": warm * 1e3,
            "BoTorch": peer * 1e3,
            "ratio": peer / warm,
        }
