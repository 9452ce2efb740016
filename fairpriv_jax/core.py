"""The vocabulary of every layer: pytrees, traced numbers and host randomness."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

Scalar = float | Array
"""A number that may be traced, or stacked along a leading axis for a sweep."""

STATIC = {"static": True}
"""Field metadata for structure, which `jit` compiles in, as opposed to numbers, which it traces."""

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def pytree(cls: type[_T]) -> type[_T]:
    """Makes a frozen dataclass whose fields are leaves, unless marked `STATIC`."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


def host_generator(key: PRNGKeyArray) -> np.random.Generator:
    """NumPy's generator, seeded by `key`, for draws that are not worth compiling."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def is_traceable(tree: object) -> bool:
    """Whether it is a pytree of numbers, which `jit` can take."""
    numbers = int | float | np.generic | np.ndarray | jax.Array
    return all(isinstance(leaf, numbers) for leaf in jax.tree.leaves(tree))
