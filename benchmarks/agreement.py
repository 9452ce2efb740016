"""Checks an accelerator's results against the CPU's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

import fairpriv_jax
from benchmarks import dpsgd, proposal
from benchmarks.models import CASES, ROWS
from benchmarks.papers.estimates import gaussian_pair
from benchmarks.timing import Row
from fairpriv_jax import privacy
from fairpriv_jax.networks import MLP
from fairpriv_jax.pareto.surrogate import fit_surrogate


def _clipped_sum() -> Any:
    x, y = CASES[1].rows()
    network = MLP((30, 30))
    params = network.init(jax.random.key(0), x[0])["params"]
    return privacy.clipped_gradient_sum(
        network, privacy.logistic_loss, params, x, y, mask=np.ones(len(x), bool), max_grad_norm=0.1
    )


def _weights() -> Any:
    run = jax.jit(partial(dpsgd.train, case=CASES[0]))
    return run(jax.random.key(0), privacy.Mechanism(1.0, 32 / ROWS, 500), *CASES[0].rows())


def _chernoff() -> Any:
    estimate = fairpriv_jax.chernoff_information(jax.random.key(0), *gaussian_pair(0, 10_000, 5))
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


def compare(platform: str) -> Iterator[Row]:
    for name, work, tolerance in _CHECKS:
        results = []
        for kind in platform, "cpu":
            with jax.default_device(jax.devices(kind)[0]):
                results.append(np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(work())]))
        difference = float(np.linalg.norm(results[0] - results[1]) / np.linalg.norm(results[1]))
        yield {"result": name, "relative difference": difference, "agrees": difference <= tolerance}
