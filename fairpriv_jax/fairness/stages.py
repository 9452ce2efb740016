"""What a fairness stage is, and how it sees the rows.

A stage is fitted from counts. The counts may be noisy, so one code path serves private and plain
use, and a fitted stage holds no row's values.
"""

from collections.abc import Callable
from dataclasses import field
from typing import Protocol, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require

Cell = Callable[[Dataset], tuple[Array | int, ...]]
"""A JAX function from rows to their indices along each axis of a histogram."""


class Evidence(Protocol):
    """A stage's only access to the rows. After training, a row's one feature is its logit.

    Attributes:
        group_count: How many groups there are.
        knots: Before training, rising values that span each feature.

    Example:
        >>> def group_sizes(evidence: fairness.Evidence):
        ...     sizes, std = evidence.count(lambda rows: (rows.groups,), (evidence.group_count,))
        ...     return sizes
        >>> groups = np.array([0, 1, 1, 1])
        >>> group_sizes(fairness.Exact(fairness.Dataset(np.zeros(4), groups, groups), 2)).tolist()
        [1.0, 3.0]
    """

    @property
    def group_count(self) -> int: ...

    @property
    def knots(self) -> Float[Array, "columns knots"] | None: ...

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        """Counts rows, with the noise that the stage's budget needs.

        Args:
            cell: A JAX function from rows to their index along each axis. It sees one row at a
                time. An index past its axis leaves the row out. Indices of shape (rows, k) give k
                histograms, stacked.
            shape: The histogram's shape.
            share: The part of the stage's budget to use. All shares together may not pass 1.

        Returns:
            The histogram, and the standard deviation of the noise in each of its counts.
        """

    def rows(self) -> Dataset:
        """The rows themselves, for a stage that declares `reads_rows`."""


class Transform(Protocol):
    """What a stage before training fits.

    It may also have a `weight_scale`, by which training divides all weights.
    One that can be saved has `for_model(groups)`, which gives a tuple of `model.decisions.Mover`.

    Example:
        >>> class HalveNegatives:
        ...     def transform(self, rows):
        ...         weights = rows.weights * (1 + rows.labels) / 2
        ...         return fairness.Dataset(rows.features, rows.labels, rows.groups, weights)
    """

    def transform(self, rows: Dataset) -> Dataset:
        """Changes features or weights. Rows to be predicted come with labels of 0."""


class Rule(Protocol):
    """What a stage after training fits.

    It may also have `common`, the threshold for groups that it did not see, which is else 0.
    One that can be saved has `for_model(groups)`, which gives a `model.decisions.Decider`.

    Example:
        >>> class OnlyWhenSure:
        ...     def decide(self, logits, groups):
        ...         return logits > 2
    """

    def decide(
        self, logits: Float[Array, " rows"], groups: Int[Array, " rows"]
    ) -> Bool[Array, " rows"]:
        """Whether each row is accepted."""


_Fitted = TypeVar("_Fitted", covariant=True)


class Stage(Protocol[_Fitted]):
    """Fits a `Transform` if it runs before training, and a `Rule` if it runs after.

    Attributes:
        reads_rows: Whether it needs the rows without noise, in which case no ε covers the model.

    Example:
        >>> class OneThreshold:
        ...     reads_rows = False
        ...     def fit(self, evidence):
        ...         each = jnp.ones(evidence.group_count)
        ...         return fairness.Thresholds(0.5 * each, supported=each > 0, common=0.5)
        >>> training = fairpriv_jax.train("adult", after=OneThreshold())  # doctest: +SKIP
    """

    @property
    def reads_rows(self) -> bool: ...

    def fit(self, evidence: Evidence) -> _Fitted:
        """Learns from the rows, through `evidence` alone."""


@pytree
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
    group_count: int = field(metadata=STATIC)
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
