"""The door through which a fairness stage sees private rows.

Exact discrete noise is drawn on the host. So a stage that is to be compiled is first rehearsed
without rows, to learn which counts it asks for, and their noise is then passed in on a `Tape`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, PyTree

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Cell, Evidence, Exact
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.privacy.discrete import ROUNDING_VARIANCE


class Request(NamedTuple):
    shape: tuple[int, ...]
    histograms: int
    share: float


Draw = Callable[[Request], tuple[Any, Scalar]]
"""Gives integer noise, and its standard deviation."""


class NoiseSource(Protocol):
    def opened(self) -> Draw: ...


class NoisyEvidence:
    """Guarantee: each count has the noise that `draw` gives for it, and no row is in two cells."""

    def __init__(self, exact: Exact, draw: Draw, *, reads_rows: bool = False) -> None:
        self.group_count, self.knots = exact.group_count, exact.knots
        self._exact, self._draw, self._reads_rows = exact, draw, reads_rows
        self._trace = get_opaque_trace_state()

    def count(
        self, cell: Cell, shape: tuple[int, ...], *, share: float = 1.0
    ) -> tuple[Array, Scalar]:
        # A transformed call would be charged once, and share its noise, however often it ran.
        require(
            get_opaque_trace_state() == self._trace,
            "A stage must call count directly, and not inside vmap, scan or jit.",
        )
        counts = self._exact.histograms(cell, shape)
        noise, std = self._draw(Request(counts.shape, counts.size // math.prod(shape), share))
        return (counts + noise).astype(jnp.float32), std

    def rows(self) -> Dataset:
        require(self._reads_rows, "A stage that calls rows() must set reads_rows to True.")
        return self._exact.rows()


class LiveNoise:
    """For a stage that runs on the host."""

    def __init__(self, allowance: Allowance) -> None:
        self._allowance = allowance

    def opened(self) -> Draw:
        return lambda request: _drawn(self._allowance, request, rounds=())


@pytree
class Tape:
    """Noise for a stage's counts, in the order in which it asks for them."""

    noise: list[tuple[Array, Array]]
    requests: tuple[Request, ...] = field(metadata=STATIC)

    @classmethod
    def drawn(
        cls, allowance: Allowance, requests: tuple[Request, ...], rounds: tuple[int, ...] = ()
    ) -> "Tape":
        """With `rounds`, the arrays have that leading axis, and the rounds share the allowance."""
        return cls([_drawn(allowance, request, rounds) for request in requests], requests)

    def opened(self) -> Draw:
        entries: Iterator = zip(self.requests, self.noise, strict=True)

        def draw(request: Request) -> tuple[Any, Scalar]:
            expected, noise = next(entries, (None, (0, 0.0)))
            require(request == expected, "A stage must ask for the same counts on every call.")
            return noise

        return draw


def rehearse(
    fit: Callable[[Any, Evidence], Any], stage: PyTree, group_count: int, knots: np.ndarray | None
) -> tuple[Request, ...]:
    """The counts that `fit(stage, evidence)` asks for. Without `knots`, a row is one logit."""
    leaves, structure = jax.tree.flatten(stage)
    shapes = tuple(jax.ShapeDtypeStruct(np.shape(x), jnp.result_type(x)) for x in leaves)
    return _rehearsed(fit, structure, shapes, group_count, None if knots is None else knots.shape)


@lru_cache(maxsize=256)
def _rehearsed(
    fit: Callable, structure: Any, leaves: tuple, group_count: int, knots: tuple[int, int] | None
) -> tuple[Request, ...]:
    requests = []

    def note(request: Request) -> tuple[Any, Scalar]:
        requests.append(request)
        return 0, jnp.ones(())

    def run(leaves: tuple) -> None:
        index = jnp.zeros(1, jnp.int32)
        rows = Dataset(jnp.zeros((1, *(knots or ())[:1])), index, index)
        exact = Exact(rows, group_count, None if knots is None else jnp.zeros(knots))
        fit(jax.tree.unflatten(structure, leaves), NoisyEvidence(exact, note))

    jax.eval_shape(run, leaves)
    return tuple(requests)


def _drawn(allowance: Allowance, request: Request, rounds: tuple[int, ...]) -> tuple[Any, Any]:
    histograms = request.histograms * math.prod(rounds)
    noise = allowance.noise((*rounds, *request.shape), histograms, request.share)
    std = math.sqrt(allowance.std(histograms, request.share) ** 2 + ROUNDING_VARIANCE)
    return noise.astype(np.int32), np.full(rounds, std, np.float32)
