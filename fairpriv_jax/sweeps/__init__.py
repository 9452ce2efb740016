"""Runs a pure function over many settings, on every core, device and host.

`fairpriv_jax.sweep` is in `sweeps.grid`, so that the layers above can do without pandas.
"""

from fairpriv_jax.sweeps.devices import lanes_at_once
from fairpriv_jax.sweeps.hosts import agree, from_leader, is_leader
from fairpriv_jax.sweeps.lanes import SweepOptions, map_lanes, stack

__all__ = [
    "SweepOptions",
    "agree",
    "from_leader",
    "is_leader",
    "lanes_at_once",
    "map_lanes",
    "stack",
]
