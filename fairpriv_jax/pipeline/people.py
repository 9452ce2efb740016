"""Which rows train, when a person may have several."""

from typing import NamedTuple

import numpy as np

from fairpriv_jax.privacy.discrete import SecretStream


class Kept(NamedTuple):
    """`rows` index the table. `members` index those, for each person, with −1 for none.

    Each person's first member is a random one, which stands for them in every count.
    """

    rows: np.ndarray
    members: np.ndarray | None  # None if every row is a person

    @property
    def counted(self) -> slice | np.ndarray:
        return slice(len(self.rows)) if self.members is None else self.members[:, 0]


def count_people(people: np.ndarray | None, rows: np.ndarray) -> int:
    return len(rows if people is None else np.unique(people[rows]))


def keep_rows(stream: SecretStream, people: np.ndarray | None, rows: np.ndarray, most: int) -> Kept:
    """Up to `most` of each person's rows, at random. No person's choice depends on another's."""
    if people is None:
        return Kept(rows, None)
    rows = rows[np.lexsort([stream.below(2**62, len(rows)), people[rows]])]
    _, starts, owners = np.unique(people[rows], return_index=True, return_inverse=True)
    ranks = np.arange(len(rows)) - starts[owners]
    kept = ranks < most
    members = np.full((len(starts), min(most, ranks.max() + 1)), -1, np.int32)
    members[owners[kept], ranks[kept]] = np.arange(kept.sum())
    return Kept(rows[kept], members)
