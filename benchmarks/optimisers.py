"""Our search and its peers behind one interface. Every objective is minimised on the unit cube."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.stats import qmc

Objective = Callable[[np.ndarray], np.ndarray]


def botorch_proposal(
    x: np.ndarray, y: np.ndarray, reference: np.ndarray, *, noisy: bool, device: str = "cpu"
) -> np.ndarray:
    """One refit and proposal, with the settings of BoTorch's multi-objective tutorial."""
    import torch
    from botorch import fit_gpytorch_mll
    from botorch.acquisition.multi_objective import logei
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.sampling import SobolQMCNormalSampler
    from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
    from gpytorch.mlls import ExactMarginalLogLikelihood

    x, y, reference = map(
        partial(torch.tensor, device=device), (x, -y, -np.asarray(reference, float))
    )
    with warnings.catch_warnings(action="ignore"):
        model, sampler = SingleTaskGP(x, y), SobolQMCNormalSampler(torch.Size([128]))
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        if noisy:
            score = logei.qLogNoisyExpectedHypervolumeImprovement(
                model, reference, x, sampler, prune_baseline=True
            )
        else:
            boxes = FastNondominatedPartitioning(reference, model.posterior(x).mean.detach())
            score = logei.qLogExpectedHypervolumeImprovement(model, reference, boxes, sampler)
        bounds = torch.tensor([[0.0], [1.0]], dtype=torch.float64, device=device).expand(
            2, x.shape[1]
        )
        best, _ = optimize_acqf(
            score, bounds, q=1, num_restarts=10, raw_samples=512, options={"maxiter": 200}
        )
    return best.cpu().numpy()


def botorch(
    objective: Objective, d: int, reference: np.ndarray, count: int, seed: int, *, noisy: bool
) -> np.ndarray:
    import torch

    torch.manual_seed(seed)
    x = qmc.Sobol(d, seed=seed).random_base2(6)[: 2 * (d + 1)]
    y = objective(x)
    while len(x) < count:
        new = botorch_proposal(x, y, reference, noisy=noisy)
        x, y = np.vstack([x, new]), np.vstack([y, objective(new)])
    return x


def optuna_study(d: int, m: int, seed: int) -> tuple[object, dict]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        sampler = optuna.samplers.GPSampler(seed=seed)
    space = {f"x{i:02}": optuna.distributions.FloatDistribution(0, 1) for i in range(d)}
    return optuna.create_study(directions=["minimize"] * m, sampler=sampler), space


def optuna(
    objective: Objective, d: int, reference: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """GPSampler takes no reference point."""
    study, space = optuna_study(d, len(reference), seed)
    inputs = []
    for _ in range(count):
        trial = study.ask(space)
        inputs.append([trial.params[name] for name in space])
        study.tell(trial, objective(np.array(inputs[-1:]))[0].tolist())
    return np.array(inputs)


def ours(
    objective: Objective, d: int, reference: np.ndarray, count: int, seed: int, **options: object
) -> np.ndarray:
    import jax

    from fairpriv_jax import pareto

    key, bounds = jax.random.key(seed), [(0, 1)] * d
    return pareto.minimize(
        key, objective, bounds, reference=reference, evaluations=count, **options
    ).inputs


OPTIMISERS = {
    "ours": ours,
    "qLogNEHVI": partial(botorch, noisy=True),
    "qLogEHVI": partial(botorch, noisy=False),
    "GPSampler": optuna,
    "random": partial(ours, strategy="random"),
}
