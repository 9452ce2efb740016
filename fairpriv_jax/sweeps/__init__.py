"""Runs a pure function over many settings, on every core, device and host.

`fairpriv_jax.sweep` is in `sweeps.grid`, so that the layers above can do without pandas.
"""

from fairpriv_jax.sweeps.devices import runs_at_once
from fairpriv_jax.sweeps.hosts import agree, from_leader, is_leader
from fairpriv_jax.sweeps.runs import SweepOptions, map_lanes, stack

# Names that are imported above and not listed here are for the other layers.
__all__ = ["SweepOptions", "map_lanes", "stack"]
