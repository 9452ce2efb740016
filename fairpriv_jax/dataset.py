"""The array types that the layers pass to each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

import jax
from jaxtyping import Array, Float, Int

Scalar = float | Array
"""A number that may be traced, or stacked along a leading axis for a sweep."""

Progress = Callable[[int, int], None]
"""Called on the host with the units of work done so far, and their total."""

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True)
def pytree(cls: type[_T]) -> type[_T]:
    """Makes a frozen dataclass whose fields are leaves, unless their metadata says `static`."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))


def silent(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@pytree
class Dataset:
    """Encoded rows. Labels are 1 for the positive value, and groups count from 0."""

    features: Float[Array, "rows features"]
    labels: Int[Array, " rows"]
    groups: Int[Array, " rows"]
