"""The vocabulary of every layer: pytrees, traced numbers, progress and host randomness."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

Scalar = float | Array
"""A number that may be traced, or stacked along a leading axis for a sweep."""

Progress = Callable[[int, int], None]
"""Called on the host with the units of work done so far, and their total."""

STATIC = {"static": True}
"""Field metadata for structure, which `jit` compiles in, as opposed to numbers, which it traces."""

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def pytree(cls: type[_T]) -> type[_T]:
    """Makes a frozen dataclass whose fields are leaves, unless marked `STATIC`."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


def silent(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def host_generator(key: PRNGKeyArray) -> np.random.Generator:
    """NumPy's generator, seeded by `key`, for draws that are not worth compiling."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def compiled_if_possible(function: Callable[..., _T], *parts: object) -> Callable[..., _T]:
    """`function` under `jit`, unless `parts` hold an object that is not a pytree of numbers."""
    numbers = int | float | np.generic | np.ndarray | jax.Array
    traceable = all(isinstance(leaf, numbers) for leaf in jax.tree.leaves(parts))
    return jax.jit(function) if traceable else function
