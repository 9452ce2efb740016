"""Keeps a sweep's finished chunks, so that a stopped one resumes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PyTree

from fairpriv_jax.files import replacing

Chunk = tuple[np.ndarray, list[np.ndarray]]
"""Runs' indices, and the leaves of their outputs."""


def is_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def fingerprint(inputs: PyTree) -> str:
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(inputs):
        digest.update(np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf).tobytes())
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Checkpoint:
    """Name the `folder` by the program and its inputs, so that no stale result is reused."""

    folder: Path

    def saved(self) -> Iterator[Chunk]:
        for path in self.folder.glob("*.npz"):
            with np.load(path) as file:
                runs, *leaves = file.values()
            yield runs, leaves

    def save(self, chunk: Chunk) -> None:
        runs, leaves = chunk
        with replacing(self.folder / f"{runs[0]}.npz") as file:
            np.savez(file, runs, *leaves)
