"""What a fairness stage is, and how it sees the rows.

A stage is fitted from counts. The counts may be noisy, so one code path serves private and plain
use, and a fitted stage holds no row's values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.core import Scalar
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require

Cell = Callable[[Dataset], tuple[Array | int, ...]]
"""A JAX function from rows to their indices along each axis of a histogram."""


class Evidence(Protocol):
    """A stage's only access to the rows. After training, a row's one feature is its logit."""

    @property
    def group_count(self) -> int: ...

    @property
    def knots(self) -> Float[Array, "columns knots"] | None:
        """Before training, rising values that span each feature."""

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        """A histogram of `shape`, and the deviation of the noise in each of its counts.

        It uses `share` of the stage's budget; all shares together may not pass 1. An index past
        its axis leaves the row out. Indices of shape (rows, k) give k histograms, stacked.
        """

    def rows(self) -> Dataset:
        """The rows themselves, for a stage that declares `reads_rows`."""


class Transform(Protocol):
    def transform(self, rows: Dataset) -> Dataset:
        """Changes features or weights. Rows to be predicted come with labels of 0."""


class Rule(Protocol):
    def decide(
        self, logits: Float[Array, " rows"], groups: Int[Array, " rows"]
    ) -> Bool[Array, " rows"]: ...


_Fitted = TypeVar("_Fitted", covariant=True)


class Stage(Protocol[_Fitted]):
    """Fits a `Transform` if it runs before training, and a `Rule` if it runs after."""

    @property
    def reads_rows(self) -> bool:
        """Whether it needs the rows without noise, in which case no ε covers the model."""

    def fit(self, evidence: Evidence) -> _Fitted: ...


@dataclass(frozen=True)
class Exact:
    """`Evidence` without noise, for fitting a stage where privacy is no concern."""

    dataset: Dataset
    group_count: int
    knots: Float[Array, "columns knots"] | None = None

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        indices = self.dataset.map_rows(cell)
        require(len(indices) == len(shape), f"A histogram of shape {shape} needs an index an axis.")
        cells = [index.astype(jnp.int32).reshape(len(index), -1) for index in indices]
        histograms = jnp.arange(jnp.broadcast_shapes(*(index.shape for index in cells))[1])
        counts = jnp.zeros((len(histograms), *shape), jnp.int32)
        counts = counts.at[histograms, *cells].add(1, mode="drop").astype(jnp.float32)
        return counts if any(index.ndim > 1 for index in indices) else counts[0], 0.0

    def rows(self) -> Dataset:
        return self.dataset
