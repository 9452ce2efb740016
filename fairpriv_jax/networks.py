"""Flax modules."""

from collections.abc import Callable

import flax.linen as nn
import jax
from jaxtyping import Array, Float


class MLP(nn.Module):
    """Dense layers of the `hidden` widths, then a linear layer with `outputs` units."""

    hidden: tuple[int, ...]
    outputs: int = 1
    activation: Callable[[Array], Array] = jax.nn.relu
    start_at_zero: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for width in self.hidden:
            x = self.activation(nn.Dense(width)(x))
        last = nn.initializers.zeros if self.start_at_zero else nn.initializers.lecun_normal()
        return nn.Dense(self.outputs, kernel_init=last)(x)


def logistic_regression() -> MLP:
    """One linear layer that gives a logit."""
    return MLP(hidden=(), start_at_zero=True)
