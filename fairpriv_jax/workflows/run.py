"""What a run settles before any work: its random streams, the split of its rows, and its budget."""

import secrets
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import host_generator
from fairpriv_jax.data import Source, Table
from fairpriv_jax.data.sources import open_source
from fairpriv_jax.data.table import read_rows, without_empty_rows
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Metric
from fairpriv_jax.pipeline import Budget, Rows, make_budget
from fairpriv_jax.privacy import secret_key
from fairpriv_jax.sweeps import from_leader

_HELD_OUT = 0.2


class Keys(NamedTuple):
    """The first three decide no noise, so a search may save their seed."""

    test_split: PRNGKeyArray
    validation_split: PRNGKeyArray
    proposals: PRNGKeyArray
    diagnose: PRNGKeyArray
    search: PRNGKeyArray
    train: PRNGKeyArray


@dataclass(frozen=True)
class Run:
    table: Table
    keys: Keys
    rows: Rows
    test: Rows
    budget: Budget
    seeded: bool
    split_seed: int


def run_keys(seed: int | None) -> Keys:
    """In a cluster, the leader's."""
    key = jax.random.wrap_key_data(
        from_leader(jax.random.key_data(secret_key(seed))), impl="threefry2x32"
    )
    return Keys(*jax.random.split(key, len(Keys._fields)))


def start_run(
    table: Table,
    epsilon: float,
    delta: float | None,
    max_gap: float,
    seed: int | None,
    test: Source | None = None,
    metric: Metric = "parity",
    split_seed: int | None = None,
) -> Run:
    if split_seed is None:
        split_seed = int(from_leader(np.int64(secrets.randbits(53)))) if seed is None else seed
    keys = Keys(*run_keys(split_seed)[:3], *run_keys(seed)[3:])
    if test is None:
        rows, held_out = hold_out(keys.test_split, table.rows)
    else:
        frame, notes = without_empty_rows(open_source(test))
        rows, held_out = table.rows, read_rows(frame, table.layout)
        table = replace(table, notes=(*table.notes, *(f"Test table: {note}" for note in notes)))
        require(len(held_out) > 0, "The test table has no rows.")
    budget = make_budget(
        epsilon=epsilon, delta=delta, max_gap=max_gap, rows=len(rows), metric=metric
    )
    return Run(table, keys, rows, held_out, budget, seed is not None, split_seed)


def hold_out(key: PRNGKeyArray, rows: Rows) -> tuple[Rows, Rows]:
    """Splits off about a fifth. Each row has its own coin, so one more row moves no other."""
    held = host_generator(key).random(len(rows)) < _HELD_OUT
    return rows[~held], rows[held]


def majority_label(training: Rows) -> bool:
    return bool(training.labels.mean() > 0.5)


def majority_accuracy(training: Rows, held_out: Rows) -> float:
    """The held-out accuracy of always predicting the commoner training label."""
    return float((held_out.labels == majority_label(training)).mean())
