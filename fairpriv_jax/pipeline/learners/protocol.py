"""What the pipeline, the search and the saved file ask of a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.model import Column
from fairpriv_jax.model.scoring import Scorer


@dataclass(frozen=True)
class Settings:
    """How DP-SGD runs."""

    batch_size: int  # the expected count of people in a step
    epochs: float
    pace: float  # a factor on the learning rate
    max_grad_norm: float
    intervals: int  # in each numeric column's histogram, at most


class Trainable(Protocol):
    """A learner set up for one table: a pytree, whose shapes are padded."""

    def module(self) -> nn.Module:
        """From one row's places to its logit, for DP-SGD."""

    def start(self, key: PRNGKeyArray) -> PyTree:
        """The module's first parameters."""

    def optimizer(self, learning_rate: optax.Schedule) -> optax.GradientTransformation: ...

    def logits(
        self, params: PyTree, places: Float[Array, "rows columns"]
    ) -> Float[Array, " rows"]: ...

    def scorer(self, params: PyTree, columns: Sequence[Column]) -> Scorer:
        """The trained model, without padding. It runs on the host."""


class Learner(Protocol):
    """It sees no row. `signal` is the noisy count of people over the budget's noise multiplier."""

    @property
    def description(self) -> str: ...

    def settings(self, people: int) -> Settings:
        """The defaults."""

    def learning_rate(self, settings: Settings, steps: int, signal: float) -> float:
        """The first one, at a `pace` of 1. It falls to zero, which averages late noise away."""

    def set_up(
        self,
        columns: Sequence[Column],
        shares: Sequence[np.ndarray],
        signal: float,
        room: Sequence[Column],
    ) -> Trainable:
        """From the columns' `noisy_shares`. Its shapes follow from those of `room` alone."""
