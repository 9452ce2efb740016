"""Runs a pure function over stacked settings, compiled once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from fairpriv_jax.core import Progress, silent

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
    # The last chunk repeats its final lane, to keep the compiled shape.
    indices = np.minimum(np.arange(-(-lanes // size) * size), lanes - 1).reshape(-1, size)
    chunks = jax.device_put([(index, _take(settings, index)) for index in indices])
    key, shared = jax.device_put((key, shared))
    progress(0, lanes)
    # Compiling here, and not in a worker, honours the caller's scoped JAX settings.
    compiled = _run_chunk.lower(function, key, *chunks[0], shared).compile()
    results = []
    # XLA runs a loop of small steps on one core, so on a CPU the chunks run side by side.
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS) if on_cpu() else 1) as pool:
        for result in pool.map(lambda chunk: jax.device_get(compiled(key, *chunk, shared)), chunks):
            results.append(result)
            progress(min(len(results) * size, lanes), lanes)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves)[:lanes], *results)


def on_cpu() -> bool:
    """Whether new arrays go to a CPU, where wide batches gain nothing and cost memory."""
    return jax.device_put(0).device.platform == "cpu"


def _take(settings: PyTree, index: np.ndarray) -> PyTree:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[index], settings)


@partial(jax.jit, static_argnums=0)
def _run_chunk(
    function: Callable[..., PyTree], key: PRNGKeyArray, indices: Array, chunk: PyTree, shared: tuple
) -> PyTree:
    def lane(index: Array, settings: PyTree) -> PyTree:
        return function(jax.random.fold_in(key, index), settings, *shared)

    if len(indices) == 1:  # a batch axis of one only slows XLA down
        alone = lane(*jax.tree.map(lambda leaf: leaf[0], (indices, chunk)))
        return jax.tree.map(lambda leaf: leaf[None], alone)
    return jax.vmap(lane)(indices, chunk)
