"""The engine of every sweep: stacked settings in, stacked outputs out, compiled once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import TypedDict, Unpack

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, PRNGKeyArray, PyTree
from numpy.typing import ArrayLike

from fairpriv_jax.errors import require
from fairpriv_jax.progress import Progress, silent
from fairpriv_jax.sweeps.checkpoint import Checkpoint, Chunk, fingerprint, is_key
from fairpriv_jax.sweeps.devices import Devices
from fairpriv_jax.sweeps.hosts import agree, from_all


class SweepOptions(TypedDict, total=False):
    """Keywords of every function that sweeps. None of them changes a result, beyond rounding.

    Attributes:
        chunk_size: The runs under one `vmap` on each device. By default a CPU takes one at a time.
        memory: The bytes for one device's chunk. By default 1 GiB, or 60% of an accelerator's.
        checkpoint: A folder for finished chunks, from which the same call resumes.

    Example:
        >>> options = sweeps.SweepOptions(chunk_size=64)
        >>> sweeps.map_lanes(lambda key, x: 2 * x, jax.random.key(0), np.arange(3), **options)
        array([0, 2, 4], dtype=int32)
    """

    chunk_size: int | None
    memory: int | None
    checkpoint: str | Path | None


def stack(settings: Sequence[PyTree]) -> PyTree:
    """Joins pytrees of one structure along a new leading axis.

    Args:
        settings: A pytree for each run.

    Returns:
        One pytree of NumPy arrays, for `map_lanes`.

    Example:
        >>> sweeps.stack([{"noise": 1.0}, {"noise": 2.0}])
        {'noise': array([1., 2.])}
    """
    return jax.tree.map(lambda *leaves: np.stack(leaves), *settings)


def map_lanes(
    function: Callable[..., PyTree],
    key: PRNGKeyArray,
    settings: PyTree,
    *shared: PyTree,
    costs: ArrayLike | None = None,
    capacity: int | None = None,
    progress: Progress = silent,
    **options: Unpack[SweepOptions],
) -> PyTree:
    """Runs a pure function once for each entry along the leading axis of `settings`.

    Under `jax.distributed`, every process makes the same call, runs its share, and gets it all.

    Args:
        function: Called as `function(run_key, run_settings, *shared)`. Pass the same object again
            to reuse its compilation.
        key: A run's key follows from this and its index alone.
        settings: A pytree whose leaves have an entry for each run.
        *shared: Arguments that are the same for all runs.
        costs: Each run's relative time. Similar runs share a chunk, and the longest go first.
        capacity: Pass the same one to reuse the compilation for any count of runs up to it.
        progress: Called with the runs done, and the runs in all.
        **options: See `SweepOptions`.

    Returns:
        The outputs as NumPy arrays, stacked in the order of `settings`.

    Example:
        >>> settings = sweeps.stack([{"scale": 1.0}, {"scale": 2.0}])
        >>> sweeps.map_lanes(lambda key, own, x: own["scale"] * x, jax.random.key(0), settings, 3.0)
        array([3., 6.], dtype=float32)
    """
    require(
        options.keys() <= SweepOptions.__optional_keys__, f"A sweep has no options {list(options)}."
    )
    settings = jax.tree.map(np.asarray, settings)
    count, hosts = len(jax.tree.leaves(settings)[0]), jax.process_count()
    require(count > 0, "The sweep has no settings.")
    costs = np.broadcast_to(1.0 if costs is None else np.asarray(costs, float), count)
    order = np.argsort(-costs, kind="stable")
    own = order[jax.process_index() :: hosts]

    if (folder := options.get("checkpoint")) is not None:
        function = partial(function)  # a new trace, since a stale one would fill the wrong folder
    devices = Devices.local()
    mesh = Mesh(np.array(devices.devices), "runs")
    arguments = jax.device_put((key, shared), NamedSharding(mesh, P()))
    planned = np.ones(-(-capacity // hosts)) if capacity else costs[order[::hosts]]
    given = options.get("chunk_size")
    require(given is None or given >= 1, f"chunk_size must be at least 1, not {given}.")
    size = min(given or devices.chunk_size(planned), -(-len(planned) // mesh.size))
    layout = function, mesh, bool(given) or not devices.are_cpus

    def inputs_of(runs: np.ndarray) -> tuple:
        """A short chunk repeats its last run, to keep the compiled shape."""
        padded = np.pad(runs, (0, size * mesh.size - len(runs)), mode="edge").astype(np.int32)
        return padded, jax.tree.map(lambda leaf: leaf[padded], settings)

    progress(0, count)
    # Compiling here, and not in a worker, honours the caller's scoped JAX settings.
    while True:
        compiled = _run_chunk.lower(*layout, inputs_of(order[:1]), *arguments).compile()
        excess = _working_bytes(compiled) / (options.get("memory") or devices.memory)
        if excess <= 1 or size == 1:
            break
        size = max(int(0.9 * size / excess), 1)

    shapes, structure = jax.tree.flatten(compiled.out_info)
    outputs = [np.zeros((count, *shape.shape[1:]), shape.dtype) for shape in shapes]
    done = np.zeros(count, bool)

    def record(chunk: Chunk) -> None:
        for whole, part in zip(outputs, chunk[1], strict=True):
            whole[chunk[0]] = part
        done[chunk[0]] = True
        progress(int(done[own].sum() * count // max(len(own), 1)), count)

    checkpoint = None
    if folder is not None or hosts > 1:
        first = jax.tree.map(lambda leaf: leaf[0], inputs_of(order[:1]))
        program = _one_run.lower(function, key, *first, shared)
        work = fingerprint((key, settings, shared, program.as_text()))
        require(
            agree(work), "The processes were given different functions, keys, settings or data."
        )
    if folder is not None:
        checkpoint = Checkpoint(Path(folder, work))
        for runs, leaves in checkpoint.saved():
            record((runs, [leaf.view(o.dtype) for leaf, o in zip(leaves, outputs, strict=True)]))

    x64 = jax.config.values["jax_enable_x64"]

    def compute(runs: np.ndarray) -> Chunk:
        with jax.enable_x64(x64):
            leaves = jax.tree.leaves(compiled(inputs_of(runs), *arguments))
        chunk = runs, [np.asarray(leaf)[: len(runs)] for leaf in leaves]
        if checkpoint:
            checkpoint.save(chunk)
        return chunk

    left, width = own[~done[own]], size * mesh.size
    pool = ThreadPoolExecutor(devices.threads)
    try:
        jobs = [pool.submit(compute, left[i : i + width]) for i in range(0, len(left), width)]
        for job in as_completed(jobs):
            record(job.result())
    finally:
        pool.shutdown(cancel_futures=True)

    for whole in outputs if hosts > 1 else ():
        parts = from_all(whole[np.resize(own, len(order[::hosts]))])
        whole[order] = parts.swapaxes(0, 1).reshape(len(parts) * parts.shape[1], *whole.shape[1:])[
            :count
        ]
    return jax.tree.unflatten(structure, outputs)


def _working_bytes(compiled: jax.stages.Compiled) -> int:
    usage = compiled.memory_analysis()
    return usage.temp_size_in_bytes + usage.output_size_in_bytes if usage else 0


@partial(jax.jit, static_argnums=0, inline=True)
def _one_run(
    function: Callable[..., PyTree],
    key: PRNGKeyArray,
    index: Array,
    settings: PyTree,
    shared: tuple,
) -> PyTree:
    """Under `jit`, a chunk of another size reuses the trace."""
    outputs = function(jax.random.fold_in(key, index), settings, *shared)
    return jax.tree.map(lambda leaf: jax.random.key_data(leaf) if is_key(leaf) else leaf, outputs)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run_chunk(
    function: Callable[..., PyTree],
    mesh: Mesh,
    vectorised: bool,
    chunk: tuple[Array, PyTree],
    key: PRNGKeyArray,
    shared: tuple,
) -> PyTree:
    def on_device(chunk: tuple[Array, PyTree], key: PRNGKeyArray, shared: tuple) -> PyTree:
        def run(own: tuple[Array, PyTree]) -> PyTree:
            return _one_run(function, key, *own, shared)

        if len(chunk[0]) == 1:  # a batch axis of one only slows XLA down
            alone = run(jax.tree.map(lambda leaf: leaf[0], chunk))
            return jax.tree.map(lambda leaf: leaf[None], alone)
        return jax.vmap(run)(chunk) if vectorised else jax.lax.map(run, chunk)

    if mesh.size == 1:
        return on_device(chunk, key, shared)
    split = P(mesh.axis_names)
    spread = jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, P(), P()), out_specs=split, check_vma=False
    )
    return spread(chunk, key, shared)
