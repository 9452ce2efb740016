"""A limit on the gap that is met during training, so that prediction needs no group.

Lagrange multipliers put a price on a positive decision for each group (Agarwal and others, 2018).
Training sees the prices as weights and labels, and counts of its decisions move them in turn.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.roots import rising_root

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 1.5, 0.3, 20.0
_GROWTH, _SHRINKAGE = 1.2, 0.6
_LARGEST_MOVE = 0.3


@pytree
class Prices:
    """The multipliers for each row, with their last move and its step size."""

    values: Float[Array, "rates groups"]
    move: Float[Array, "rates groups"]
    step: Array

    @classmethod
    def start(cls, limit: Limit, group_count: int) -> "Prices":
        zeros = jnp.zeros((len(strata(limit.metric)), group_count))
        return cls(zeros, zeros, jnp.float32(_FIRST_STEP))

    def charges(self, limit: Limit, rows: Dataset) -> Float[Array, " rows"]:
        """What a positive decision on each row costs, where a right decision gains 1."""
        by_label = (strata(limit.metric)[:, :, None] * self.values[:, None]).sum(0)
        return by_label[rows.labels, rows.groups]

    def updated(self, limit: Limit, measured: Measured) -> "Prices":
        """One proximal step. It grows while the prices keep moving one way, and shrinks if not."""
        width, _ = limit.aim(measured)
        # A group too small to measure gets a wider band, so that its noise steers nothing.
        slack = jax.nn.relu(measured.noise - limit.max_gap)
        scale = measured.rates.max(1, keepdims=True) if limit.metric == "impact" else 1.0
        bands = jnp.broadcast_to(scale * width / 2 + slack, self.values.shape)

        def stepped(values: Array, rates: Array, sizes: Array, band: Array) -> Array:
            def around(centre: Array) -> Array:
                free = values + self.step * (rates - centre)
                return jnp.sign(free) * jnp.maximum(jnp.abs(free) - self.step * band, 0.0)

            # The prices cancel over all rows, since only differences between groups are limited.
            return around(rising_root(lambda centre: -sizes @ around(centre), -4.0, 4.0))

        parts = zip(self.values, measured.rates, measured.sizes, bands, strict=True)
        move = jnp.stack([stepped(*part) for part in parts]) - self.values
        move /= jnp.maximum(jnp.abs(move).max() / _LARGEST_MOVE, 1.0)
        turn = jnp.sum(measured.sizes * move * self.move)
        factor = jnp.select([turn > 0, turn < 0], [_GROWTH, _SHRINKAGE], 1.0)
        return Prices(
            self.values + move, move, jnp.clip(self.step * factor, _LEAST_STEP, _MOST_STEP)
        )
