"""Bridges from P0 to P1, and losses that fit a network to a bridge's time score ∂/∂t log p_t(x)."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

Bridge = Callable[[Array], tuple[Array, Array, Array]]
"""From t to (a, b, k), where x_t = a·x0 + b·x1 + √k·z. It goes from (1, 0, 0) to (0, 1, 0)."""

Loss = Callable[[PRNGKeyArray, Any, Float[Array, "2 batch d"], Bridge], Array]
"""From a key, the bound network, rows of both samples and the bridge, to a scalar."""

_EDGE = 0.005  # the regression target is infinite at t = 0 and t = 1
_CLASSIFICATION_WEIGHT = 3.0


def noisy_line(t: Array) -> tuple[Array, Array, Array]:
    """The straight line, blurred most in the middle."""
    return 1 - t, t, 0.5 * t * (1 - t)


def classification_loss(log_ratio: Float[Array, "2 batch"]) -> Array:
    return jax.nn.softplus(log_ratio * jnp.array([[1.0], [-1.0]])).mean()


def conditional_matching(
    key: PRNGKeyArray, network: Any, rows: Float[Array, "2 batch d"], bridge: Bridge
) -> Array:
    """Regression on the time score given both ends, column by column (Yu et al., 2025).

    The bridge must have noise, and the network one output for each column.
    """
    time_key, noise_key = jax.random.split(key)
    count = rows.shape[1]
    t = (
        _EDGE
        + (1 - 2 * _EDGE) * (jnp.arange(count)[:, None] + jax.random.uniform(time_key)) / count
    )
    z = jax.random.normal(noise_key, rows.shape[1:])
    # Each draw is used with z and −z, which cancels much of the target's noise.
    (x0, x1), t, z = jnp.tile(rows, (1, 2, 1)), jnp.tile(t, (2, 1)), jnp.concatenate([z, -z])
    (a, b, k), (da, db, dk) = jax.jvp(bridge, (t,), (jnp.ones_like(t),))
    velocity = da * x0 + db * x1
    target = dk / (2 * k) * (z**2 - 1) + velocity * z / jnp.sqrt(k)
    target_variance = dk**2 / (2 * k**2) + jnp.mean(velocity**2) / k
    return jnp.mean((network(a * x0 + b * x1 + jnp.sqrt(k) * z, t) - target) ** 2 / target_variance)


def matching_and_classification(
    key: PRNGKeyArray, network: Any, rows: Float[Array, "2 batch d"], bridge: Bridge
) -> Array:
    """Conditional matching, plus the logistic loss of the score's integral at two random times.

    Matching alone spends the network on all of the bridge. The logistic loss spends it where the
    samples overlap, which is what decides Chernoff information.
    """
    matching_key, time_key = jax.random.split(key)
    _, count, d = rows.shape
    x = jnp.tile(rows.reshape(-1, d), (2, 1))
    t = (jnp.repeat(jnp.arange(2.0), 2 * count)[:, None] + jax.random.uniform(time_key)) / 2
    integral = network(x, t).sum(1).reshape(2, 2, count).mean(0)
    matching = conditional_matching(matching_key, network, rows[:, : count // 2], bridge)
    return d * matching + _CLASSIFICATION_WEIGHT * classification_loss(integral)
