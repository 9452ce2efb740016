"""Sets JAX up for the command line: its compilation cache, and its place in a cluster."""

import os
from contextlib import suppress
from dataclasses import astuple

from fairpriv_jax.cli.parameters import ClusterOptions
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.files import cache_folder

_CACHE_BYTES = 2**30


def keep_compilations() -> None:
    """Call it before JAX is imported. JAX's own environment variables take precedence."""
    folder = cache_folder() / "compiled"
    with suppress(OSError):  # a home that cannot be written costs only time
        folder.mkdir(0o700, parents=True, exist_ok=True)
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.02")


def join_cluster(options: ClusterOptions) -> None:
    distributed, *by_hand = astuple(options)
    coordinator, processes, process_id = by_hand
    if not distributed and by_hand == [None] * 3:
        return
    require(
        distributed or None not in by_hand,
        "Give all of --coordinator, --processes and --process-id, or --distributed under Slurm.",
    )
    require(
        processes is None or (process_id or 0) < processes,
        f"--process-id must be from 0 to below --processes, not {process_id}.",
    )
    import jax

    from fairpriv_jax.sweeps import from_leader

    is_local = coordinator is not None and coordinator.startswith(("127.0.0.1:", "localhost:"))
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            coordinator_bind_address=coordinator if is_local else None,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot join a cluster: {error} Give --coordinator, --processes and --process-id."
        ) from error
    from_leader(0)  # the first exchange has a short deadline, so it comes before any work
