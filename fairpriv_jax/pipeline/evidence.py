"""The door through which a fairness stage sees private rows."""

import math

import jax
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, PRNGKeyArray

from fairpriv_jax.core import Scalar
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Cell, Exact
from fairpriv_jax.privacy import Mechanism, release_counts


class NoisyEvidence:
    """Guarantee: all its counts together cost no more than the one release `mechanism`.

    Gaussian releases add up in 1/σ², even when each is chosen after seeing those before.
    """

    def __init__(
        self, key: PRNGKeyArray, exact: Exact, mechanism: Mechanism, *, reads_rows: bool = False
    ) -> None:
        self.group_count, self.knots = exact.group_count, exact.knots
        self._key, self._exact, self._mechanism = key, exact, mechanism
        self._reads_rows = reads_rows
        self._shares: list[float] = []
        self._trace = get_opaque_trace_state()

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        # A transformed call would be charged once, and share its noise, however often it ran.
        require(
            get_opaque_trace_state() == self._trace,
            "A stage must call count directly, and not inside vmap, scan or jit.",
        )
        left = 1 - sum(self._shares)
        require(
            0 < share <= left + 1e-9,
            f"A stage asked for a share of {share:g} of its budget, but has {left:.3g} left.",
        )
        self._shares.append(share)
        counts, _ = self._exact.count(cell, shape)
        histograms = counts.size // math.prod(shape)
        noise = self._mechanism.noise_multiplier * math.sqrt(histograms / share)
        key = jax.random.fold_in(self._key, len(self._shares))
        return release_counts(key, counts, Mechanism(noise)), noise

    def rows(self) -> Dataset:
        require(self._reads_rows, "A stage that calls rows() must set reads_rows to True.")
        return self._exact.rows()
