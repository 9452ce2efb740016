"""Private training in one call, under the names that Opacus uses."""

import math
from dataclasses import dataclass
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import ArrayLike, PRNGKeyArray, PyTree

from fairpriv_jax.errors import require
from fairpriv_jax.privacy.accounting import Accountant, account, calibrate
from fairpriv_jax.privacy.clipping import Loss
from fairpriv_jax.privacy.dpsgd import dp_sgd, logistic_loss, microbatch_size_for
from fairpriv_jax.privacy.mechanism import Mechanism


@dataclass(frozen=True)
class Trained:
    params: PyTree
    mechanism: Mechanism

    def get_epsilon(self, delta: float, *, accountant: Accountant = "pld") -> float:
        return account([self.mechanism], delta=delta, accountant=accountant)


def fit(
    key: PRNGKeyArray,
    model: nn.Module,
    features: ArrayLike,
    labels: ArrayLike,
    *,
    optimizer: optax.GradientTransformation,
    epochs: float,
    batch_size: int,
    max_grad_norm: float = math.inf,
    noise_multiplier: float | None = None,
    target_epsilon: float | None = None,
    target_delta: float | None = None,
    accountant: Accountant = "pld",
    loss: Loss = logistic_loss,
    params: PyTree | None = None,
) -> Trained:
    """Trains `model`, which maps one example to its output, by `dp_sgd`.

    Give `noise_multiplier`, or `target_epsilon` and `target_delta`. A `noise_multiplier` of 0 turns
    privacy off. The guarantee needs a `secret_key()`, and covers nothing done to `features` before.
    """
    x, y = jnp.asarray(features), jnp.asarray(labels)
    require(len(x) == len(y), f"There are {len(x)} rows of features, but {len(y)} labels.")
    require(jnp.isfinite(x).all(), "The features hold NaN or infinity; fill those cells first.")
    require(
        (noise_multiplier is None) != (target_epsilon is None),
        "Give one of noise_multiplier and target_epsilon.",
    )
    require(
        0 < max_grad_norm < math.inf or (noise_multiplier == 0 and max_grad_norm > 0),
        f"Private training needs a finite, positive max_grad_norm, not {max_grad_norm}.",
    )
    with_noise = partial(Mechanism.from_epochs, rows=len(x), batch_size=batch_size, epochs=epochs)
    if noise_multiplier is None:
        require(target_delta is not None, "target_epsilon needs a target_delta.")
        noise_multiplier, _ = calibrate(
            lambda scale: [with_noise(noise_multiplier=scale)],
            target_epsilon=target_epsilon,  # type: ignore[arg-type]
            target_delta=target_delta,  # type: ignore[arg-type]
            accountant=accountant,
        )
    require(0 <= noise_multiplier < math.inf, f"noise_multiplier cannot be {noise_multiplier}.")
    init_key, training_key = jax.random.split(key)
    # A blank example, since a layer may initialise itself from its input.
    variables = model.init(init_key, jnp.zeros_like(x[0]))
    require(
        set(variables) == {"params"},
        f"The model keeps {', '.join(set(variables) - {'params'})}, which noise would not cover. "
        "Replace BatchNorm with GroupNorm or LayerNorm.",
    )
    mechanism = with_noise(noise_multiplier=noise_multiplier)
    train = partial(
        dp_sgd,
        model=model,
        optimizer=optimizer,
        mechanism=mechanism,
        max_grad_norm=max_grad_norm,
        microbatch_size=microbatch_size_for(min(batch_size, len(x)), x.shape[1:]),
        loss=loss,
    )
    start = variables["params"] if params is None else params
    trained = jax.jit(train)(training_key, params=start, features=x, labels=y)
    return Trained(trained, mechanism)
