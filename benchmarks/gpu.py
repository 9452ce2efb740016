"""Checks a GPU's results against the CPU's, then times each part on the GPU."""

import importlib.util
import itertools
import time
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import fairpriv_jax
from benchmarks import agreement, dpsgd, proposal, sweeps
from benchmarks.models import CASES
from benchmarks.optimisers import botorch_proposal
from benchmarks.papers.estimates import gaussian_pair
from benchmarks.timing import Row, cold_and_warm, show
from fairpriv_jax import chernoff, pareto
from fairpriv_jax.progress import silent


def _limits(size: int) -> tuple[float, float]:
    """The float32 operations and the bytes a second that this device reaches on large arrays."""
    x = jnp.ones((size, size))
    product = jax.jit(partial(jnp.matmul, precision="highest"))
    _, multiplying = cold_and_warm(partial(product, x, x))
    _, copying = cold_and_warm(partial(jax.jit(jnp.negative), x))
    return 2 * size**3 / multiplying, 2 * x.nbytes / copying


def _training_work(steps: float, batch: int, widths: tuple[int, ...]) -> tuple[float, float]:
    """The least operations and bytes: three products a layer, and rows, weights and moments."""
    weights = sum(a * b for a, b in itertools.pairwise(widths))
    return steps * 6 * batch * weights, steps * 4 * (batch * widths[0] + 6 * weights)


def timings(shrink: int) -> Iterator[Row]:
    key, small, runs = jax.random.key(0), (5, 6, 6, 1), 4096 // shrink
    samples = [
        gaussian_pair(seed, 10_000 // min(shrink, 20), 5) for seed in range(max(10 // shrink, 1))
    ]
    noises, paper_steps, trials = np.linspace(0, 2, 8), 30_000 // shrink**2 + 1, 256 // shrink
    estimates, grid = (
        len(samples) * len(noises),
        {"noise": np.linspace(1, 5, runs), "steps": 37_000},
    )
    curves = partial(chernoff.noise_curves, key, samples, noises)
    works = {
        f"The paper's Adult grid, {trials} runs": (
            partial(
                fairpriv_jax.search, "adult", preset="paper", strategy="grid", trials=trials, seed=0
            ),
            _training_work(trials * 79 * 977, 32, small),
        ),
        f"{runs:,} DP-SGD runs of 37,000 steps": (
            partial(fairpriv_jax.sweep, sweeps.run, key, grid, *CASES[0].rows(), progress=silent),
            _training_work(runs * 37_000, 32, small),
        ),
        f"{estimates} Chernoff estimates": (
            curves,
            _training_work(estimates * 4 * 800, 640, (7, 64, 64, 5)),
        ),
        "The same by the paper's recipe": (
            partial(curves, estimator=chernoff.paper_recipe(steps=paper_steps)),
            _training_work(estimates * paper_steps, 768, (6, 256, 256, 256, 256, 1)),
        ),
    }
    arithmetic, memory = _limits(8192 // min(shrink, 8))
    for name, (work, (operations, traffic)) in works.items():
        cold, warm = cold_and_warm(work, repeats=1)
        yield {
            "work": name,
            "with compiling, s": cold,
            "compiled, s": warm,
            "of arithmetic limit": f"{operations / warm / arithmetic:.2%}",
            "of memory limit": f"{traffic / warm / memory:.2%}",
        }


def proposals(peer_device: str | None) -> Iterator[Row]:
    search = proposal.searched(50)
    cold, warm = cold_and_warm(lambda: pareto.ask(jax.random.key(0), search)[1])
    row = {"compile": cold - warm, "ours": warm}
    if peer_device:
        peer = partial(
            botorch_proposal, search.inputs, search.outcomes, search.reference, device=peer_device
        )
        for name, noisy in ("qLogNEHVI", True), ("qLogEHVI", False):
            row[name] = cold_and_warm(partial(peer, noisy=noisy), repeats=1)[1]
    yield row


def main(is_rehearsal: bool) -> int:
    """Returns the exit code. A rehearsal runs a little of the work, on any device."""
    if jax.default_backend() != "gpu" and not is_rehearsal:
        print("JAX finds no GPU. Install jax[cuda13] on a machine that has one, or add --quick.")
        return 2
    start, checks = time.perf_counter(), list(agreement.compare(jax.default_backend()))
    show("Against the CPU", checks)
    show("Timings", timings(64 if is_rehearsal else 1))
    peer = _torch_device()
    show("One refit and proposal, 50 observations: seconds", proposals(peer))
    if not is_rehearsal:
        show("DP-SGD, one run at a time: microseconds a step", dpsgd.measure(peer))
    print(f"\nAll of this took {time.perf_counter() - start:.0f} s.")
    return int(not all(check["agrees"] for check in checks))


def _torch_device() -> str | None:
    """Where the peers run beside us, if they are installed and can."""
    if not all(map(importlib.util.find_spec, ("opacus", "botorch", "jax_privacy"))):
        return None
    import torch

    return (
        "cpu" if jax.default_backend() == "cpu" else "cuda" if torch.cuda.is_available() else None
    )
