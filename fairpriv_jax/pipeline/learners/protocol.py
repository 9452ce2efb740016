"""What the pipeline, the search and the saved file ask of a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.model import Column
from fairpriv_jax.model.scoring import Scorer
from fairpriv_jax.pipeline.structure import Structure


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

    def examples(self, rows: Dataset) -> Float[Array, "rows ..."]:
        """What the module reads. Each depends on its own row alone."""

    def module(self) -> nn.Module:
        """From one example to its logit, for DP-SGD."""

    def start(self, key: PRNGKeyArray) -> PyTree:
        """The module's first parameters."""

    def optimizer(self, learning_rate: optax.Schedule) -> optax.GradientTransformation: ...

    def finished(self, params: PyTree) -> PyTree:
        """The weights that predict, which the methods below take."""

    def logits(
        self, weights: PyTree, places: Float[Array, "rows columns"]
    ) -> Float[Array, " rows"]: ...

    def scorer(self, weights: PyTree, columns: Sequence[Column]) -> Scorer:
        """The trained model, without padding. It runs on the host."""

    def group_offsets(self, weights: PyTree) -> np.ndarray:
        """What each group adds to a logit in training, or one 0 for all. It runs on the host."""


class Learner(Protocol):
    """It sees no row. `signal` is the noisy count of people over the budget's noise multiplier."""

    @property
    def description(self) -> str: ...

    @property
    def is_additive(self) -> bool:
        """Whether it uses the group, directions, whitening and pairs of a `Structure`."""

    def settings(self, people: int) -> Settings:
        """The defaults."""

    def learning_rate(self, settings: Settings, steps: int, signal: float) -> float:
        """The first one, at a `pace` of 1. It falls to zero, which averages late noise away."""

    def set_up(self, found: Structure) -> Trainable: ...
