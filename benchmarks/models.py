"""The networks and rows on which DP-SGD is timed."""

from collections.abc import Callable
from dataclasses import dataclass

import flax.linen as nn
import jax
import numpy as np
import optax

from fairpriv_jax.networks import MLP, SmallConvolution
from fairpriv_jax.privacy import logistic_loss

ROWS = 39_073  # Adult's training split


@dataclass(frozen=True)
class Case:
    widths: tuple[int, ...] | None  # of the inputs and hidden layers, or None for images
    batch: int
    steps: int

    @property
    def name(self) -> str:
        return "-".join(map(str, (*self.widths, 1))) if self.widths else "Convolutional"

    @property
    def network(self) -> nn.Module:
        return MLP(self.widths[1:]) if self.widths else SmallConvolution()

    @property
    def loss(self) -> Callable[[jax.Array, jax.Array], jax.Array]:
        return logistic_loss if self.widths else optax.softmax_cross_entropy_with_integer_labels

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Made up, in Adult's or MNIST's shape, since a step's time does not follow the values."""
        generator = np.random.default_rng(0)
        if not self.widths:
            return generator.random((60_000, 28, 28, 1), np.float32), generator.integers(
                0, 10, 60_000
            )
        x = generator.random((ROWS, self.widths[0]), np.float32)
        return x, (x[:, 0] + x[:, 1] + generator.normal(0, 0.3, ROWS) > 1).astype(np.float32)


CASES = [
    Case((5, 6, 6), 32, 30_000),
    Case((138, 30, 30), 32, 4_000),
    Case((138, 30, 30), 1024, 400),
    Case(None, 256, 12),
]
