"""The independent random streams of a run, and the split of its rows."""

from typing import NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import host_generator
from fairpriv_jax.pipeline import Rows
from fairpriv_jax.privacy import secret_key

_HELD_OUT = 0.2


class Keys(NamedTuple):
    test_split: PRNGKeyArray
    diagnose: PRNGKeyArray
    search: PRNGKeyArray
    train: PRNGKeyArray
    seeded: bool


def run_keys(seed: int | None) -> Keys:
    test_split, diagnose, search, train = jax.random.split(secret_key(seed), 4)
    return Keys(test_split, diagnose, search, train, seeded=seed is not None)


def hold_out(key: PRNGKeyArray, rows: Rows) -> tuple[Rows, Rows]:
    """Splits off about a fifth. Each row has its own coin, so one more row moves no other."""
    held = host_generator(key).random(len(rows)) < _HELD_OUT
    return rows[~held], rows[held]


def majority_label(training: Rows) -> bool:
    return bool(training.labels.mean() > 0.5)


def majority_accuracy(training: Rows, held_out: Rows) -> float:
    """The held-out accuracy of always predicting the commoner training label."""
    return float((held_out.labels == majority_label(training)).mean())
