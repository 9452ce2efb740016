"""The Chernoff paper's estimator: DRE-∞ (Choi et al., 2022) with a joint network.

The paper's λ runs from P1 to P0. Here t = 1 − λ.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.networks import JointNetwork
from fairpriv_jax.ratio.losses import Bridge
from fairpriv_jax.ratio.time_score import TimeScore
from fairpriv_jax.ratio.training import Training


def quarter_circle(t: Array) -> tuple[Array, Array, Array]:
    """λ·x0 + √(1−λ²)·x1, which mixes samples and adds no noise."""
    return 1 - t, jnp.sqrt(1 - (1 - t) ** 2), jnp.zeros_like(t)


def cosine(progress: Array) -> Array:
    return (1 + jnp.cos(jnp.pi * progress)) / 2


def joint_matching(
    key: PRNGKeyArray, network: Any, rows: Float[Array, "2 batch d"], bridge: Bridge
) -> Array:
    """Time-score matching by parts, plus sliced score matching of the network's `data_score`."""
    time_key, noise_key, slice_key = jax.random.split(key, 3)
    _, count, d = rows.shape
    t = jax.random.uniform(time_key, (count, 1))
    a, b, k = bridge(t)
    x = a * rows[0] + b * rows[1] + jnp.sqrt(k) * jax.random.normal(noise_key, (count, d))
    ends = network(rows.reshape(-1, d), jnp.repeat(jnp.arange(2.0), count)[:, None]).reshape(2, -1)
    score, growth = jax.jvp(lambda t: network(x, t), (t,), (jnp.ones_like(t),))
    time_loss = 2 * jnp.mean(ends[0] - ends[1]) + jnp.mean(2 * growth + score**2)
    direction = jax.random.normal(slice_key, x.shape)
    gradient, curvature = jax.jvp(lambda x: network.data_score(x, t), (x,), (direction,))
    return time_loss + jnp.mean(jnp.sum(gradient**2 / 2 + direction * curvature, axis=1))


def paper_estimator(*, steps: int = 30_000) -> TimeScore:
    return TimeScore(
        Training(learning_rate=1e-5, decay=0.0, steps=steps, batch_size=128, schedule=cosine),
        JointNetwork(),
        quarter_circle,
        joint_matching,
        precondition=False,
        tolerance=1e-4,
    )
