"""Flax modules that map one example to its logits."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fairpriv_jax.model.network import ACTIVATIONS

__all__ = [
    "MLP",
    "PaperMLP",
    "SmallConvolution",
    "adult_network",
    "logistic_regression",
    "meps_network",
]

_CENTRES = np.linspace(-3.375, 3.375, 16, dtype=np.float32)
_BUMP_RADIUS = 0.7
_BUMP_HEIGHT = 3.0


def _relu(x: Array) -> Array:
    """JAX's own cannot be pickled."""
    return jax.nn.relu(x)


class MLP(nn.Module):
    """Dense layers, and then a linear one.

    Attributes:
        hidden: The widths of the hidden layers.
        outputs: The width of the last layer.
        activation: Follows each hidden layer. By default, ReLU.
        start_at_zero: Whether the last layer's weights start at 0.

    Example:
        >>> model = networks.MLP(hidden=(16,), activation=jax.nn.tanh)
        >>> jax.eval_shape(model.init_with_output, jax.random.key(0), np.zeros((100, 5)))[0].shape
        (100, 1)
    """

    hidden: tuple[int, ...]
    outputs: int = 1
    activation: Callable[[Array], Array] = _relu
    start_at_zero: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        for width in self.hidden:
            x = self.activation(nn.Dense(width)(x))
        last = nn.initializers.zeros if self.start_at_zero else nn.initializers.lecun_normal()
        return nn.Dense(self.outputs, kernel_init=last)(x)

    @property
    def dense_activation(self) -> str | None:
        """Its name, if a saved model can run these layers without JAX."""
        activation = jax.nn.relu if self.activation is _relu else self.activation
        known = (name for name in ACTIVATIONS if getattr(jax.nn, name) is activation)
        return next(known, None) if self.__class__.__call__ is MLP.__call__ else None


def _torch_dense(x: Array, width: int, name: str | None = None) -> Array:
    """A dense layer that starts in PyTorch's range, as both papers' do."""
    bound = x.shape[-1] ** -0.5

    def uniform(key: Array, shape: tuple[int, ...], dtype: Any = float) -> Array:
        return jax.random.uniform(key, shape, dtype, -bound, bound)

    return nn.Dense(width, kernel_init=uniform, bias_init=uniform, name=name)(x)


class PaperMLP(nn.Module):
    """The PFairDP paper's networks: ReLU layers and one logit, which start as PyTorch's do.

    Attributes:
        hidden: The widths of the hidden layers.

    Example:
        >>> networks.PaperMLP((6, 6)) == networks.adult_network()
        True
    """

    hidden: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch 1"]:
        for width in self.hidden:
            x = jax.nn.relu(_torch_dense(x, width))
        return _torch_dense(x, 1)

    @property
    def dense_activation(self) -> str | None:
        return "relu" if self.__class__.__call__ is PaperMLP.__call__ else None


def logistic_regression() -> MLP:
    """A linear model of one logit.

    Returns:
        An `MLP` with no hidden layer, which starts at 0.

    Example:
        >>> networks.logistic_regression().hidden
        ()
    """
    return MLP((), start_at_zero=True)


def adult_network() -> PaperMLP:
    """The PFairDP paper's network for Adult.

    Returns:
        A `PaperMLP` with two hidden layers of 6 units.

    Example:
        >>> networks.adult_network().hidden
        (6, 6)
    """
    return PaperMLP((6, 6))


def meps_network() -> PaperMLP:
    """The PFairDP paper's network for MEPS.

    Returns:
        A `PaperMLP` with two hidden layers of 30 units.

    Example:
        >>> networks.meps_network().hidden
        (30, 30)
    """
    return PaperMLP((30, 30))


class SmallConvolution(nn.Module):
    """Two convolutions and two dense layers, from a 28 by 28 by 1 image to ten logits.

    Example:
        >>> model, image = networks.SmallConvolution(), np.zeros((28, 28, 1))
        >>> jax.eval_shape(model.init_with_output, jax.random.key(0), image)[0].shape
        (10,)
    """

    @nn.compact
    def __call__(self, image: Float[Array, "28 28 1"]) -> Float[Array, "10"]:
        for channels, size, padding in (16, 8, 3), (32, 4, 0):
            image = nn.relu(nn.Conv(channels, (size, size), 2, padding)(image))
            # 2 by 2 max pooling. On a CPU, `nn.max_pool`'s gradient is several times slower.
            image = jnp.maximum(image[:-1], image[1:])
            image = jnp.maximum(image[:, :-1], image[:, 1:])
        return MLP((32,), 10)(image.ravel())


class TimeScoreNetwork(nn.Module):
    """One part of a time score for each column of whitened rows.

    Each part is an MLP's output, plus a smooth function of its own column. That
    second path needs few rows to learn columns that act independently.
    """

    hidden: tuple[int, ...] = (64, 64)

    @nn.compact
    def __call__(self, x: Float[Array, "n d"], t: Float[Array, "n 1"]) -> Float[Array, "n d"]:
        d = x.shape[1]
        # Heavy tails shared by all columns go into one input, and out of the others.
        squared_radius = jnp.mean(x**2, axis=1, keepdims=True) + 1e-3
        inputs = [
            x * jax.lax.rsqrt(0.5 + squared_radius / 2),
            2 * jnp.log(squared_radius),
            4 * t - 2,
        ]
        joint = MLP(self.hidden, d, jax.nn.silu, start_at_zero=True)(jnp.hstack(inputs))
        heights = self.param("heights", nn.initializers.zeros, (d, len(_CENTRES)))
        offsets = jnp.clip(x, _CENTRES[0], _CENTRES[-1]).T[:, :, None] - _CENTRES
        bumps = _BUMP_HEIGHT * jax.nn.relu(1 - (offsets / _BUMP_RADIUS) ** 2) ** 2
        return joint + jnp.einsum("dnk,dk->nd", bumps, heights)


class JointNetwork(nn.Module):
    """The Chernoff paper's network: one shared layer, then a time head and a data head.

    The paper's second shared layer is cut in two, so each head here owns its half.
    """

    width: int = 256

    def __call__(self, x: Float[Array, "n d"], t: Float[Array, "n 1"]) -> Float[Array, "n 1"]:
        if self.is_initializing():
            self.data_score(x, t)
        return -self._head(x, t, "time", 1)  # the paper's score is in λ = 1 − t

    def data_score(self, x: Float[Array, "n d"], t: Float[Array, "n 1"]) -> Float[Array, "n d"]:
        return self._head(x, t, "data", x.shape[1])

    @nn.compact
    def _head(self, x: Array, t: Array, name: str, outputs: int) -> Array:
        h = jax.nn.elu(_torch_dense(jnp.hstack([x, 1 - t]), self.width, "shared"))
        h = _torch_dense(h, self.width, f"{name}_0")
        for layer in 1, 2:
            h = jax.nn.elu(_torch_dense(h, self.width, f"{name}_{layer}"))
        return _torch_dense(h, outputs, f"{name}_3")
