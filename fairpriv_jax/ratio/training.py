"""What the neural estimators share: preconditioning, and one compiled training loop."""

from collections.abc import Callable
from dataclasses import field

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.ratio.gaussian import TwoGaussians, fit_gaussians
from fairpriv_jax.ratio.protocol import Pair
from fairpriv_jax.ratio.warp import ColumnWarp, fit_warp

_WARP_DRAWS = 2048
_MOST_DECAY = 5.0


@pytree
class Preconditioner:
    """Warps each column, then whitens."""

    warp: ColumnWarp
    gaussians: TwoGaussians

    def __call__(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        return self.gaussians.whiten(self.warp(x))


def fit_preconditioner(key: PRNGKeyArray, pair: Pair) -> Preconditioner:
    warp_key, noise_key = jax.random.split(key)
    distinct = 2 * jnp.minimum(pair.sizes.min(), _WARP_DRAWS)
    warp = fit_warp(pair.draw(warp_key, _WARP_DRAWS), distinct_rows=distinct)
    return Preconditioner(warp, fit_gaussians(warp(pair.noisy_rows(noise_key)), pair.membership()))


def warm_up_and_decay(progress: Array) -> Array:
    return jnp.minimum(20 * progress + 0.02, 1 - progress)


@pytree
class Training:
    """How a neural estimator is trained: AdamW, on rows drawn with fresh noise at each step.

    Attributes:
        learning_rate: The rate that `schedule` scales.
        decay: The weight decay is this times the columns over the smaller sample's rows, since
            the risk of overfitting goes with that.
        steps: The optimiser's steps.
        batch_size: The rows of each sample in a step.
        schedule: Takes the share of training done to a share of the learning rate.
        until: The share of the steps after which training stops, to show a run in progress.

    Example:
        >>> ratio.Classifier(ratio.Training(steps=200, batch_size=64)).training.batch_size
        64
    """

    learning_rate: Scalar = 1.2e-2
    decay: Scalar = 250.0
    steps: int = field(default=800, metadata=STATIC)
    batch_size: int = field(default=128, metadata=STATIC)
    schedule: Callable[[Array], Array] = field(default=warm_up_and_decay, metadata=STATIC)
    until: Scalar = 1.0

    def run(
        self,
        key: PRNGKeyArray,
        network: nn.Module,
        params: PyTree,
        pair: Pair,
        loss: Callable[[PRNGKeyArray, nn.Module, Float[Array, "2 batch d"]], Array],
    ) -> PyTree:
        optimizer = optax.adamw(
            lambda step: self.learning_rate * self.schedule(step / self.steps),
            weight_decay=jnp.minimum(
                self.decay * pair.rows.shape[1] / pair.sizes.min(), _MOST_DECAY
            ),
        )

        def step(index: Array, carry: tuple) -> tuple:
            (params, state), keys = carry, all_keys[index]
            rows = pair.draw(keys[0], self.batch_size)
            gradient = jax.grad(lambda p: loss(keys[1], network.bind(p), rows))(params)
            updates, state = optimizer.update(gradient, state, params)
            return optax.apply_updates(params, updates), state

        all_keys = jax.random.split(key, (self.steps, 2))
        count = jnp.round(jnp.minimum(self.until, 1.0) * self.steps).astype(int)
        return jax.lax.fori_loop(0, count, step, (params, optimizer.init(params)))[0]
