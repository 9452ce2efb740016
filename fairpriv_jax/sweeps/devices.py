"""This process's devices, and the chunk size that suits them."""

import os
from dataclasses import dataclass

import jax
import numpy as np

_MOST_THREADS = 64
_CPU_BYTES = 2**30  # for each chunk in progress
_DEVICE_SHARE = 0.6  # of an accelerator's memory
_IDLE_RUNS = 1024  # a step of one small run costs an accelerator about as much as this many more
_CPU_CHUNKS = 32  # for each thread, so that they finish together and progress shows


@dataclass(frozen=True)
class Devices:
    devices: tuple[jax.Device, ...]

    @classmethod
    def local(cls) -> "Devices":
        """All of the default device's kind, unless `jax.default_device` names one."""
        default = jax.device_put(0).device
        named = isinstance(jax.config.values["jax_default_device"], jax.Device)
        return cls((default,) if named else tuple(jax.local_devices(backend=default.platform)))

    @property
    def are_cpus(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def threads(self) -> int:
        """XLA runs a loop of small steps on one core, so on a CPU the chunks run side by side."""
        usable = getattr(os, "sched_getaffinity", None)  # it honours a scheduler's allocation
        cores = len(usable(0)) if usable else os.cpu_count() or 1
        return -(-min(cores, _MOST_THREADS) // len(self.devices)) if self.are_cpus else 1

    @property
    def memory(self) -> int:
        """The bytes that one device may use for one chunk."""
        limit = (self.devices[0].memory_stats() or {}).get("bytes_limit")
        return int(_DEVICE_SHARE * limit) if limit else _CPU_BYTES

    def chunk_size(self, costs: np.ndarray) -> int:
        """The runs for each device in a chunk, given every run's cost in falling order."""
        count = len(self.devices)
        if self.are_cpus:
            return max(len(costs) // (count * self.threads * _CPU_CHUNKS), 1)
        # A chunk lasts as long as its first run, and a narrow one leaves the device idle.
        sizes = -(-len(costs) // (count * np.arange(1, 65)))
        return int(min(sizes, key=lambda size: costs[:: size * count].sum() * (size + _IDLE_RUNS)))


def runs_at_once() -> int:
    """About how many small runs it takes to keep every host's devices busy."""
    local = Devices.local()
    each = 4 * local.threads if local.are_cpus else _IDLE_RUNS
    return each * len(local.devices) * jax.process_count()
