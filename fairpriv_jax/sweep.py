"""Runs a pure function over stacked settings, compiled once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from fairpriv_jax.dataset import Progress, silent

_MOST_THREADS = 8  # each holds a chunk's memory


def stack(settings: Sequence[PyTree]) -> PyTree:
    """Joins pytrees of one structure along a new leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *settings)


def sweep(
    function: Callable[..., PyTree],
    key: PRNGKeyArray,
    settings: PyTree,
    *shared: PyTree,
    chunk_size: int | None = None,
    progress: Progress = silent,
) -> PyTree:
    """Stacks `function(lane_key, lane_settings, *shared)` over the leading axis of `settings`.

    `chunk_size` lanes run under one `vmap`; the default is all of them. A lane's key depends on
    its index alone, so chunking does not change the draws. Pass the same `function` object again
    to reuse its compilation.
    """
    lanes = len(jax.tree.leaves(settings)[0])
    size = min(chunk_size or lanes, lanes)

    def run(start: int) -> PyTree:
        # The last chunk repeats its final lane, to keep the compiled shape.
        indices = np.minimum(np.arange(start, start + size), lanes - 1)
        chunk = jax.tree.map(lambda leaf: np.asarray(leaf)[indices], settings)
        return jax.device_get(_run_chunk(function, key, indices, chunk, shared))

    chunks = []
    progress(0, lanes)
    # XLA runs a loop of small steps on one core, so on a CPU the chunks run side by side.
    on_cpu = jax.default_backend() == "cpu"
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS) if on_cpu else 1) as pool:
        for chunk in pool.map(run, range(0, lanes, size)):
            chunks.append(chunk)
            progress(min(len(chunks) * size, lanes), lanes)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:lanes], *chunks)


@partial(jax.jit, static_argnums=0)
def _run_chunk(
    function: Callable[..., PyTree], key: PRNGKeyArray, indices: Array, chunk: PyTree, shared: tuple
) -> PyTree:
    def lane(index: Array, settings: PyTree) -> PyTree:
        return function(jax.random.fold_in(key, index), settings, *shared)

    return jax.vmap(lane)(indices, chunk)
