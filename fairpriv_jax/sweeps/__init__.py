"""Runs a pure function over many settings, on every core, device and host.

`fairpriv_jax.sweep` is in `sweeps.table`, so that the layers above can do without pandas.
"""

from fairpriv_jax.sweeps.hosts import agree, from_leader, is_leader
from fairpriv_jax.sweeps.lanes import map_lanes, stack

__all__ = ["agree", "from_leader", "is_leader", "map_lanes", "stack"]
