"""The inputs of a search, and their map from the unit cube in which the search works."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fairpriv_jax.errors import require


@dataclass(frozen=True)
class Dimension:
    """The range of one input.

    Attributes:
        low: Its least value.
        high: Its greatest value, which is included.
        log: Whether it is searched on a log scale.
        integer: Whether it takes only whole numbers.
        categorical: Whether those have no order. `Dimension.choice(count)` sets this.

    Example:
        >>> pareto.Dimension(1, 100, log=True).stretch(0.5)
        10.0
    """

    low: float
    high: float
    log: bool = False
    integer: bool = False
    categorical: bool = False

    @classmethod
    def choice(cls, count: int) -> "Dimension":
        """An index from 0 into `count` options that have no order."""
        return cls(0, count - 1, integer=True, categorical=True)

    def __post_init__(self) -> None:
        bounds = f"{self.low} to {self.high}"
        require(-math.inf < self.low < self.high < math.inf, f"Bounds must rise, not {bounds}.")
        require(not self.log or self.low > 0, f"Log bounds must be positive, not {bounds}.")
        whole = self.low % 1 == self.high % 1 == 0
        require(whole or not self.integer, f"Integer bounds must be whole, not {bounds}.")
        require(
            self.integer or not self.categorical, "Use Dimension.choice for a categorical input."
        )

    def stretch(self, unit: Any) -> Any:
        """Maps [0, 1] onto the range without rounding. It also takes a traced JAX array."""
        low, high = self._edges()
        return low * (high / low) ** unit if self.log else low + (high - low) * unit

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        value = self.stretch(unit)
        return np.clip(np.round(value) if self.integer else value, self.low, self.high)

    def to_unit(self, value: np.ndarray) -> np.ndarray:
        low, high = self._edges()
        if self.log:
            return np.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def _edges(self) -> tuple[float, float]:
        """An integer owns the half step on each side, so the end values are as likely as any."""
        margin = 0.5 * self.integer
        return self.low - margin, self.high + margin


Space = tuple[Dimension, ...]


def from_unit(space: Space, unit: np.ndarray) -> np.ndarray:
    return np.stack([dim.from_unit(unit[:, i]) for i, dim in enumerate(space)], axis=1)


def to_unit(space: Space, inputs: np.ndarray) -> np.ndarray:
    return np.stack([dim.to_unit(inputs[:, i]) for i, dim in enumerate(space)], axis=1)


def embed(space: Space, units: Array) -> Array:
    """A GP's inputs. A choice becomes a simplex's corner, so all options are equally far apart."""
    parts = []
    for dim, unit in zip(space, units.T[:, :, None], strict=True):
        options = np.arange(dim.low, dim.high + 1) if dim.categorical else None
        parts.append(
            unit if options is None else (jnp.round(dim.stretch(unit)) == options) * 0.5**0.5
        )
    return jnp.hstack(parts)


def unit_grid(space: Space, points: int) -> np.ndarray:
    """The smallest even grid with at least `points` points, or all of a smaller integer space."""
    most = np.array([dim.high - dim.low + 1 if dim.integer else np.inf for dim in space])
    levels = np.where([dim.categorical for dim in space], most, 1).astype(int)
    while levels.prod() < points and (levels < most).any():
        levels[np.argmin(np.where(levels < most, levels, np.inf))] += 1
    axes = [
        dim.to_unit(dim.low + np.arange(count))
        if count == whole
        else (np.arange(count) + 0.5) / count
        for dim, count, whole in zip(space, levels, most, strict=True)
    ]
    return np.stack([axis.ravel() for axis in np.meshgrid(*axes)], axis=1)
