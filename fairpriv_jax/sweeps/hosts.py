"""What the processes of a `jax.distributed` run tell each other. Alone, each is the identity.

Every process must make the same calls in the same order.
"""

import zlib

import jax
import numpy as np
from jaxtyping import PyTree

from fairpriv_jax.errors import LostProcessError


def is_leader() -> bool:
    """Whether this is the process that writes results."""
    return jax.process_index() == 0


def agree(value: object) -> bool:
    """Whether every process has a value of the same `repr`."""
    return np.ptp(from_all(zlib.crc32(repr(value).encode()))) == 0


def from_leader(arrays: PyTree) -> PyTree:
    """The leader's NumPy arrays. All processes pass the same shapes."""
    return jax.tree.map(lambda leaf: leaf[0], from_all(arrays))


def from_all(arrays: PyTree) -> PyTree:
    """Every process's NumPy arrays, along a new leading axis."""
    if jax.process_count() == 1:
        return jax.tree.map(lambda leaf: np.asarray(leaf)[None], arrays)
    from jax.experimental.multihost_utils import process_allgather

    def gathered(leaf: np.ndarray) -> np.ndarray:
        """As bytes, since JAX would narrow a 64-bit type."""
        leaf = np.asarray(leaf)
        try:
            parts = np.array(process_allgather(np.frombuffer(leaf.tobytes(), np.uint8)))
        except (ValueError, jax.errors.JaxRuntimeError) as error:
            raise LostProcessError("Another process of the cluster has stopped.") from error
        return parts.view(leaf.dtype).reshape(len(parts), *leaf.shape)

    return jax.tree.map(gathered, arrays)
