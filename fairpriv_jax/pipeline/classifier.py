"""A fitted classifier: transforms, a table of scores, and a rule."""

from collections.abc import Sequence
from dataclasses import field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness import Rule, Transform
from fairpriv_jax.pipeline.encoding import cell_count, encode, stage_columns
from fairpriv_jax.pipeline.rows import Column, Layout, Rows
from fairpriv_jax.scorecard import look_up


@pytree
class Structure:
    """The shape of a table, which all lanes of a sweep share."""

    sizes: tuple[int, ...] = field(metadata=STATIC)  # each column's cells
    numeric: tuple[int, ...] = field(metadata=STATIC)  # the columns that stages see
    group_count: int = field(metadata=STATIC)

    @classmethod
    def of(cls, layout: Layout) -> "Structure":
        columns = layout.columns
        return cls(tuple(map(cell_count, columns)), stage_columns(columns), len(layout.group_names))

    def numeric_part(self, rows: Dataset) -> Dataset:
        return replace(rows, features=rows.features[:, np.array(self.numeric, int)])

    def transformed(self, rows: Dataset, transform: Transform, *, alone: bool = False) -> Dataset:
        """Applies a stage's transform, which may change the numeric columns and the weights."""
        part = self.numeric_part(rows)
        part = part.map_rows(transform.transform) if alone else transform.transform(part)
        features = jnp.asarray(rows.features).at[:, np.array(self.numeric, int)].set(part.features)
        return replace(rows, features=features, weights=part.weights)


def as_dataset(columns: Sequence[Column], rows: Rows) -> Dataset:
    labels, groups = (np.asarray(codes, np.int32) for codes in (rows.labels, rows.groups))
    return Dataset(encode(columns, rows.values), labels, groups)  # type: ignore[arg-type]


@pytree
class RowByRow:
    """Gives a transform new rows one at a time, as it got the training rows."""

    inner: Transform

    def transform(self, rows: Dataset) -> Dataset:
        return rows.map_rows(self.inner.transform)


@pytree
class Classifier:
    structure: Structure
    transforms: tuple[Transform, ...]
    table: Float[Array, " cells"]
    intercept: Scalar
    rule: Rule

    def decide(self, places: Float[Array, "rows columns"], groups: Array) -> Array:
        rows = Dataset(places, jnp.zeros_like(groups), groups)
        for transform in self.transforms:
            rows = self.structure.transformed(rows, transform)
        logits = table_logits(self.structure, self.table, self.intercept, rows.features)
        return self.rule.decide(logits, groups)


@jax.jit
def table_logits(structure: Structure, table: Array, intercept: Scalar, places: Array) -> Array:
    return look_up(structure.sizes, table, places) + intercept
