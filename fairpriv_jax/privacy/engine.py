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
    """What `fit` returns.

    Attributes:
        params: The trained parameters, for `model.apply({"params": params}, x)`.
        mechanism: The noise multiplier, sample rate and steps that were run.

    Example:
        >>> privacy.Trained({}, privacy.Mechanism(1.0, 0.01, 1000)).get_epsilon(1e-5)
        1.8...
    """

    params: PyTree
    mechanism: Mechanism

    def get_epsilon(self, delta: float, *, accountant: Accountant = "pld") -> float:
        """An upper bound on the ε of training, at this δ."""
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
    """Trains `model` by `dp_sgd`. Give `noise_multiplier`, or `target_epsilon` and `target_delta`.

    The guarantee needs a `secret_key()`, and covers nothing done to `features` before. It takes the
    row count as public, as Opacus does.

    Args:
        key: Draws the first parameters, the batches and the noise.
        model: Maps one example to its output, and keeps no batch statistics.
        features: A finite example for each row.
        labels: A label for each row.
        optimizer: Any optax optimizer.
        epochs: How often each row is sampled, on average.
        batch_size: The expected size of a Poisson batch.
        max_grad_norm: The clip norm, which private training needs to be finite.
        noise_multiplier: The noise's standard deviation over the clip norm. 0 turns privacy off.
        target_epsilon: The ε to which the noise is calibrated, from below.
        target_delta: The δ that goes with it.
        accountant: "pld" is within 1% of the truth, and "rdp" is looser.
        loss: One example's `loss(output, label)`. By default, binary cross-entropy on a logit.
        params: Parameters to start from, in place of new ones.

    Returns:
        The parameters, and the mechanism that gives their ε.

    Example:
        >>> x = np.linspace(-1, 1, 1000)[:, None]
        >>> privacy.fit(
        ...     privacy.secret_key(), networks.logistic_regression(), x, x > 0,
        ...     optimizer=optax.adam(0.1), epochs=5, batch_size=100, max_grad_norm=1.0,
        ...     target_epsilon=1.0, target_delta=1e-5,
        ... ).get_epsilon(1e-5)  # doctest: +SKIP
        0.99...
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
