"""`sweep` beside what one would write by hand: a loop over a jitted run, or one `vmap`."""

import time
from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

from benchmarks import dpsgd
from benchmarks.models import CASES, ROWS
from benchmarks.timing import Row, added_megabytes, cold_and_warm, seconds
from fairpriv_jax import sweep
from fairpriv_jax.privacy import Mechanism
from fairpriv_jax.progress import silent


def run(key: jax.Array, x: jax.Array, y: jax.Array, *, noise: float, steps: int) -> jax.Array:
    """One DP-SGD run of the smallest network."""
    params = dpsgd.train(key, Mechanism(noise, 32 / ROWS, steps), x, y, case=CASES[0])
    return params["Dense_2"]["bias"][0]


def measure() -> Iterator[Row]:
    """Sweeps of DP-SGD runs whose lengths differ fourfold: seconds"""
    key, rows = jax.random.key(0), jax.device_put(CASES[0].rows())
    alone = jax.jit(lambda noise, steps: run(key, *rows, noise=noise, steps=steps))
    together = jax.jit(jax.vmap(lambda k, noise, steps: run(k, *rows, noise=noise, steps=steps)))
    for runs, shortest in (8, 10_000), (1024, 200):
        grid = {"noise": np.linspace(1, 5, runs // 4), "steps": shortest * np.arange(1, 5)}
        ours = partial(
            sweep, run, key, grid, *rows, cost=lambda noise, steps: steps, progress=silent
        )
        cold, warm = cold_and_warm(ours)
        start = time.process_time()
        wall = seconds(ours)
        busy, columns = (
            (time.process_time() - start) / wall,
            [a.ravel() for a in np.meshgrid(*grid.values())],
        )
        peers = {
            "loop": cold_and_warm(lambda c=columns: list(map(alone, *c)), 1)[1],
            "vmap": cold_and_warm(partial(together, jax.random.split(key, runs), *columns), 1)[1],
        }
        yield {
            "runs": runs,
            "compile": cold - warm,
            "MB": added_megabytes(ours),
            "ours": warm,
            "cores busy": busy,
            **peers,
            "ratio": min(peers.values()) / warm,
        }
