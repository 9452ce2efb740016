"""Moves a threshold stage's view of the scores to where a cost ratio or an accepted share puts it.

A histogram's bins are finest around a logit of 0, and a rare outcome's scores all lie far from it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from fairpriv_jax.core import Scalar
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.limit import Limit
from fairpriv_jax.fairness.scores import BINS, Histogram, Thresholds, at_depth, logit_at
from fairpriv_jax.fairness.stages import Cell, Evidence

_SHARE = 0.08  # of the stage's budget
_LEVELS = 0.005, 0.16, 0.84, 0.995


class Zoom(NamedTuple):
    centre: Array
    scale: Array
    chance: Scalar  # of the positive label, at the centre

    @classmethod
    def found(cls, limit: Limit, evidence: Evidence) -> "Zoom":
        pooled = _Changed(evidence, lambda rows: replace(rows, groups=0 * rows.groups), 1, _SHARE)
        histogram = Histogram.of(pooled)
        passed, edges = histogram.rates("parity")[0, 0], jnp.arange(BINS + 1.0)
        least, high, low, most = jnp.interp(jnp.array(_LEVELS), passed, edges)
        if limit.accept_share is None:
            chance = limit.break_even
            depth = jnp.clip(histogram.gains(chance)[0].argmax(), least, most)
        else:
            depth = jnp.interp(limit.accept_share, passed, edges)
            around = jnp.clip(depth + jnp.array([-1.0, 1.0]), 0, BINS)
            gain, rows = (
                at_depth(own[0], around) for own in (histogram.gains(), histogram.passed())
            )
            chance = jnp.clip(0.5 + jnp.diff(gain)[0] / (2 * jnp.diff(rows)[0] + 1), 0.02, 0.98)
        centre, high, low = logit_at(jnp.clip(jnp.array([depth, high, low]), 0.1, BINS - 0.1))
        return cls(centre, jnp.clip((high - low) / 4, 0.1, 1.0), chance)

    def applied(self, evidence: Evidence) -> Evidence:
        def zoomed(rows: Dataset) -> Dataset:
            return replace(rows, features=(rows.features - self.centre) / self.scale)

        return _Changed(evidence, zoomed, evidence.group_count, 1 - _SHARE)

    def undone(self, rule: Thresholds) -> Thresholds:
        logits, common = (self.centre + self.scale * own for own in (rule.logits, rule.common))
        return replace(rule, logits=logits, common=common)


@dataclass(frozen=True)
class _Changed:
    """Evidence of changed rows, with a part of the budget."""

    evidence: Evidence
    change: Callable[[Dataset], Dataset]
    group_count: int
    part: float
    knots = None

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        return self.evidence.count(
            lambda rows: cell(self.change(rows)), shape, share=share * self.part
        )

    def rows(self) -> Dataset:
        return self.change(self.evidence.rows())
