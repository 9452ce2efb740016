"""Checks a GPU's results against the CPU's, then times each part on the GPU."""

import importlib.util
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
from fairpriv_jax.sweep import stack, sweep

import fairpriv_jax
from benchmarks import dpsgd, proposal
from benchmarks.timing import Row, cold_and_warm, seconds, show
from fairpriv_jax import chernoff, pareto, privacy
from fairpriv_jax.networks import MLP
from fairpriv_jax.pareto.surrogate import fit_surrogate


def _gaussians(seed: int) -> tuple[np.ndarray, np.ndarray]:
    z0, z1 = np.random.default_rng(seed).normal(size=(2, 10_000, 5))
    return z0 * 0.5**0.5, z1 + 1


def _clipped_sum() -> Any:
    x, y = dpsgd.make_rows(138)
    network = MLP((30, 30))
    params = network.init(jax.random.key(0), x[0])["params"]
    return privacy.clipped_gradient_sum(
        network, privacy.logistic_loss, params, x, y, mask=np.ones(len(x), bool), max_grad_norm=0.1
    )


def _weights() -> Any:
    run = jax.jit(partial(dpsgd.train, hidden=(6, 6), batch=32))
    return run(jax.random.key(0), privacy.Mechanism(1.0, 32 / dpsgd.ROWS, 500), *dpsgd.make_rows(5))


def _chernoff() -> Any:
    estimate = fairpriv_jax.chernoff_information(jax.random.key(0), *_gaussians(0))
    return estimate.value, estimate.lower, estimate.upper


def _gp_means() -> Any:
    search = proposal.searched(50)
    with jax.enable_x64():
        surrogate = fit_surrogate(
            jax.random.key(0), search.modelling, search.inputs, search.outcomes, capacity=64
        )
        return np.asarray(surrogate.predict(np.random.default_rng(1).random((100, 6)))[0].mean(0))


def _model_figures() -> Any:
    summary = fairpriv_jax.train("adult", seed=0).summary
    return summary["test_accuracy"], summary["test_gap"], summary["epsilon"]


_CHECKS: list[tuple[str, Callable[[], Any], float]] = [
    ("Clipped gradient sum", _clipped_sum, 1e-4),
    ("Weights after 500 DP-SGD steps", _weights, 1e-4),
    ("Chernoff estimate and interval", _chernoff, 1e-2),
    ("GP posterior means", _gp_means, 2e-3),  # the fit stops at a loose tolerance
    ("Adult model's accuracy, gap and ε", _model_figures, 5e-3),
]


def compare() -> Iterator[Row]:
    for name, work, tolerance in _CHECKS:
        results = []
        for platform in "gpu", "cpu":
            with jax.default_device(jax.devices(platform)[0]):
                results.append(np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(work())]))
        difference = float(np.linalg.norm(results[0] - results[1]) / np.linalg.norm(results[1]))
        yield {"result": name, "relative difference": difference, "agrees": difference <= tolerance}


def timings() -> Iterator[Row]:
    lane = partial(dpsgd.train, hidden=(6, 6), batch=32)
    rows = dpsgd.make_rows(5)
    works = {}
    for lanes in 256, 4096:
        noises = np.linspace(1, 5, lanes)
        mechanisms = stack([privacy.Mechanism(s, 32 / dpsgd.ROWS, 37_000) for s in noises])
        works[f"{lanes:,} DP-SGD runs of 37,000 steps, 5-6-6-1"] = partial(
            sweep, lane, jax.random.key(0), mechanisms, *rows
        )
    works["80 Chernoff estimates, d = 5"] = partial(
        chernoff.noise_curves,
        jax.random.key(0),
        list(map(_gaussians, range(10))),
        np.linspace(0, 2, 8),
    )
    works["One refit and proposal, 200 observations"] = partial(
        pareto.ask, jax.random.key(0), proposal.searched(200)
    )
    works["The Adult study"] = partial(fairpriv_jax.study, "adult", seed=1)
    for name, work in works.items():
        cold, warm = cold_and_warm(work, repeats=1)
        yield {"work": name, "with compiling, s": cold, "compiled, s": warm}


def recipes() -> Iterator[Row]:
    samples = [_gaussians(seed) for seed in range(1000, 1005)]
    for name, recipe in ("default", chernoff.Recipe()), ("paper's", chernoff.paper_recipe()):
        start = time.perf_counter()
        values = chernoff.noise_curves(jax.random.key(0), samples, [0.0], estimator=recipe).value
        yield {
            "recipe": name,
            "mean absolute error": f"{np.abs(values / 1.0066 - 1).mean():.1%}",
            "with compiling, s": time.perf_counter() - start,
        }


def main() -> int:
    """Returns the exit code."""
    if jax.default_backend() != "gpu":
        print("JAX finds no GPU. Install jax[cuda13] on a machine that has one.")
        return 2
    checks: list[Row] = []

    def everything() -> None:
        checks.extend(compare())
        show("GPU against CPU", checks)
        show("Timings", timings())
        show("Five Chernoff estimates, d = 5", recipes())
        peer = "cuda" if importlib.util.find_spec("opacus") and _torch_has_gpu() else None
        show("DP-SGD, one run at a time: microseconds a step", dpsgd.measure(peer))

    print(f"\nAll of this took {seconds(everything):.0f} s.")
    return int(not all(check["agrees"] for check in checks))


def _torch_has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
