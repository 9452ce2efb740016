"""What a run settles before any work: its random streams, and the split of its rows."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import host_generator
from fairpriv_jax.data import Table
from fairpriv_jax.data.loading import without_empty_rows
from fairpriv_jax.data.sources import Source, open_source
from fairpriv_jax.data.table_options import Names
from fairpriv_jax.errors import require
from fairpriv_jax.privacy import fast_key, secret_key
from fairpriv_jax.privacy.discrete import SecretStream
from fairpriv_jax.sweeps import from_leader

_HELD_OUT = 0.2


class Keys(NamedTuple):
    """All hosts of a cluster share these, so none of them is the key of a released model.

    The first four decide no noise in any trial, so a search may save their seed.
    """

    test_split: PRNGKeyArray
    validation_split: PRNGKeyArray
    proposals: PRNGKeyArray
    layout: PRNGKeyArray
    diagnose: PRNGKeyArray
    search: PRNGKeyArray


class Part(NamedTuple):
    """Some of a table's rows."""

    table: Table
    rows: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.table.rows.labels[self.rows]

    @property
    def groups(self) -> np.ndarray:
        return self.table.rows.groups[self.rows]

    @property
    def people(self) -> np.ndarray | None:
        return None if (people := self.table.rows.people) is None else people[self.rows]


@dataclass(frozen=True)
class Run:
    keys: Keys
    training: Part
    test: Part
    seed: int | None
    split_seed: int

    @property
    def table(self) -> Table:
        return self.training.table


def run_keys(seed: int | None) -> Keys:
    """In a cluster, the leader's."""
    key = fast_key(seed)
    key = jax.random.wrap_key_data(
        from_leader(jax.random.key_data(key)), impl=jax.random.key_impl(key)
    )
    return Keys(*jax.random.split(key, len(Keys._fields)))


def start_run(
    table: Table,
    seed: int | None,
    *,
    test: Source | None = None,
    names: Names | None = None,
    split_seed: int | None = None,
) -> Run:
    """`names` are for a `test` file that has no header."""
    table.require_protected()
    if split_seed is None:
        secret = from_leader(np.frombuffer(secrets.token_bytes(16), np.uint8))
        split_seed = int.from_bytes(secret) if seed is None else seed
    keys = Keys(*run_keys(split_seed)[:4], *run_keys(seed)[4:])
    whole = Part(table, np.arange(len(table.rows)))
    if test is None:
        # The guarantee needs secret coins. A short seed was typed or is an earlier search's.
        key, is_secret = keys.test_split, split_seed >= 2**64
        parts = _hold_out_secretly(split_seed, whole) if is_secret else hold_out(key, whole)
        return Run(keys, *parts, seed, split_seed)
    frame, notes = without_empty_rows(open_source(test, names=names))
    require(len(frame), "The test table has no rows.")
    table = replace(table, notes=(*table.notes, *(f"Test table: {note}" for note in notes)))
    held_out = Part(table.with_rows(frame), np.arange(len(frame)))
    return Run(keys, whole._replace(table=table), held_out, seed, split_seed)


def hold_out(key: PRNGKeyArray, part: Part) -> tuple[Part, Part]:
    return _split(part, host_generator(key).random)


def _hold_out_secretly(seed: int, part: Part) -> tuple[Part, Part]:
    return _split(part, lambda count: SecretStream(secret_key(seed)).below(1000, count) / 1000)


def _split(part: Part, uniform: Callable[[int], np.ndarray]) -> tuple[Part, Part]:
    """Splits off about a fifth. Each person has their own coin."""
    people = np.arange(len(part.rows)) if part.people is None else part.people
    held = (uniform(int(people.max()) + 1) < _HELD_OUT)[people]
    return Part(part.table, part.rows[~held]), Part(part.table, part.rows[held])


def majority_label(training: Part) -> bool:
    return bool(training.labels.mean() > 0.5)


def majority_accuracy(training: Part, held_out: Part) -> float:
    """The held-out accuracy of always predicting the commoner training label."""
    return float((held_out.labels == majority_label(training)).mean())
