"""How the processes of a cluster share one folder."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import numpy as np

from fairpriv_jax.errors import require
from fairpriv_jax.folders import Folder
from fairpriv_jax.sweeps import from_leader, is_leader

_PATH = np.dtype("S4096")  # every process must send the same number of bytes


@contextmanager
def held_by_leader(hold: AbstractContextManager[Folder]) -> Iterator[Folder]:
    """Only the leader enters `hold`. The others learn its folder, or stop with it."""
    with ExitStack() as stack:
        name = b""
        try:
            if is_leader():
                name = os.fsencode(stack.enter_context(hold))
        finally:
            name = from_leader(np.array(name, _PATH))
        require(name, "Process 0 cannot use the folder; its message gives the cause.")
        yield Folder(Path(os.fsdecode(name)))
