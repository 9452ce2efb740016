"""Applies what a stage has fitted, to rows in and out of the named groups, and puts it in a model.

A fitted stage may offer `for_model`, `common` or `weight_scale`; `fairness.stages` describes them.
"""

from dataclasses import dataclass, replace
from typing import Any, NoReturn

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import InputError
from fairpriv_jax.fairness import Rule, Transform
from fairpriv_jax.model.decisions import Decider, Mover


def transformed(
    rows: Dataset, transform: Transform, numeric: Any, group_count: int, *, alone: bool
) -> Dataset:
    """Changes the `numeric` columns and the weights of rows in named groups.

    With `alone`, the transform gets one row at a time, so that rows cannot mix.
    """
    features, named = jnp.asarray(rows.features), rows.groups < group_count
    seen = replace(rows, features=features[:, numeric], groups=jnp.where(named, rows.groups, 0))
    changed = seen.map_rows(transform.transform) if alone else transform.transform(seen)
    moved = jnp.where(named[:, None], changed.features, seen.features)
    weights = jnp.where(named, changed.weights, rows.weights) / getattr(
        transform, "weight_scale", 1
    )
    return replace(rows, features=features.at[:, numeric].set(moved), weights=weights)


def decided(rule: Rule, logits: Any, groups: Any, group_count: int) -> Array:
    """Rows in no named group get the common threshold."""
    named = groups < group_count
    own = rule.decide(logits, groups * named)
    return jnp.where(named, own, logits > getattr(rule, "common", 0.0))


def as_movers(transform: Transform, named: int, *, alone: bool) -> tuple[Mover, ...]:
    if for_model := getattr(transform, "for_model", None):
        return for_model(named)
    return (_OwnTransform(transform, max(named, 1), alone),)


def as_decider(rule: Rule, named: int) -> Decider:
    if for_model := getattr(rule, "for_model", None):
        return for_model(named)
    return _OwnRule(rule, max(named, 1))


class _InMemory:
    def saved(self) -> NoReturn:
        raise InputError(
            "A model with a stage of its own kind predicts in memory, but cannot be saved. "
            "Have the stage return a Remapping, Weights or Thresholds."
        )


@dataclass(frozen=True)
class _OwnTransform(_InMemory):
    transform: Transform
    group_count: int
    alone: bool

    def moved(self, places: Any, groups: Any) -> np.ndarray:
        rows, numeric = Dataset(places, jnp.zeros_like(groups), groups), np.arange(places.shape[1])
        moved = transformed(rows, self.transform, numeric, self.group_count, alone=self.alone)
        return np.asarray(moved.features)


@dataclass(frozen=True)
class _OwnRule(_InMemory):
    rule: Rule
    group_count: int

    def margins(self, logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return np.where(decided(self.rule, logits, groups, self.group_count), 1.0, -1.0)
