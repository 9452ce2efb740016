"""What a fairness stage is, and how it sees the rows.

A stage is fitted from counts. The counts may be noisy, so one code path serves private and plain
use, and a fitted stage holds no row's values.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, TypeVar

import jax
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
    """It may also have a `weight_scale`, by which training divides all weights.

    One that can be saved has `for_model(groups)`, which gives a tuple of `model.decisions.Mover`.
    """

    def transform(self, rows: Dataset) -> Dataset:
        """Changes features or weights. Rows to be predicted come with labels of 0."""


class Rule(Protocol):
    """It may also have `common`, the threshold for groups that it did not see, which is else 0.

    One that can be saved has `for_model(groups)`, which gives a `model.decisions.Decider`.
    """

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
    """`Evidence` without noise, for fitting a stage where privacy is no concern.

    Attributes:
        dataset: The rows. For a stage after training, their features are their logits.
        group_count: How many groups there are.
        knots: For `Repair`, a rising row of values for each column.
        counted: The rows that the stage sees. By default, all.

    Example:
        >>> rows = fairness.Dataset(jnp.zeros(4), jnp.array([0, 1, 1, 1]), jnp.array([0, 0, 1, 1]))
        >>> fairness.Exact(rows, 2).count(lambda rows: (rows.labels,), (2,))[0].tolist()
        [1.0, 3.0]
    """

    dataset: Dataset
    group_count: int
    knots: Float[Array, "columns knots"] | None = None
    counted: Bool[Array, " rows"] | None = None

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        return self.histograms(cell, shape).astype(jnp.float32), 0.0

    def histograms(self, cell: Cell, shape: tuple[int, ...]) -> Int[Array, "..."]:
        indices = self.dataset.map_rows(cell)
        require(len(indices) == len(shape), f"A histogram of shape {shape} needs an index an axis.")
        cells = [index.astype(jnp.int32).reshape(len(index), -1) for index in indices]
        histograms = jnp.arange(jnp.broadcast_shapes(*(index.shape for index in cells))[1])
        ones = 1 if self.counted is None else self.counted.astype(jnp.int32)[:, None]
        counts = jnp.zeros((len(histograms), *shape), jnp.int32)
        counts = counts.at[histograms, *cells].add(ones, mode="drop")
        return counts if any(index.ndim > 1 for index in indices) else counts[0]

    def rows(self) -> Dataset:
        if self.counted is None:
            return self.dataset
        return jax.tree.map(lambda x: x[self.counted] if jnp.ndim(x) else x, self.dataset)
