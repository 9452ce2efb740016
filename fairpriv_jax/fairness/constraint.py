"""A limit on the gap that is met during training, so that prediction needs no group.

Lagrange multipliers add a cost to each group's positive decisions (Agarwal and others, 2018).
Training sees the costs as weights and labels, and counts of its decisions move the multipliers.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.roots import rising_root

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 1.5, 0.3, 20.0
_GROWTH, _SHRINKAGE = 1.2, 0.6
_LARGEST_MOVE = 0.3


@pytree
class Multipliers:
    """The multipliers for each row, with their last move and its step size."""

    values: Float[Array, "rates groups"]
    move: Float[Array, "rates groups"]
    step: Array

    @classmethod
    def start(cls, limit: Limit, group_count: int) -> "Multipliers":
        zeros = jnp.zeros((len(strata(limit.metric)), group_count))
        return cls(zeros, zeros, jnp.float32(_FIRST_STEP))

    def applied(self, limit: Limit, rows: Dataset) -> Dataset:
        """Labels each row with the decision that gains more after its cost, and weights it."""
        costs = (strata(limit.metric)[:, :, None] * self.values[:, None]).sum(0)
        gains = jnp.array([[-1.0], [1.0]]) - costs
        gain = gains[rows.labels, rows.groups]
        return replace(rows, labels=gain > 0, weights=rows.weights * jnp.minimum(jnp.abs(gain), 1))

    def updated(self, limit: Limit, measured: Measured) -> "Multipliers":
        """One proximal step. It grows while the multipliers keep their direction, or shrinks."""
        width, _ = limit.aim(measured)
        # A group too small to measure gets a wider band, so that its noise steers nothing.
        slack = jax.nn.relu(measured.noise - limit.max_gap)
        scale = measured.rates.max(1, keepdims=True) if limit.metric == "impact" else 1.0
        bands = jnp.broadcast_to(scale * width / 2 + slack, self.values.shape)

        def stepped(values: Array, rates: Array, sizes: Array, band: Array) -> Array:
            def around(centre: Array) -> Array:
                free = values + self.step * (rates - centre)
                return jnp.sign(free) * jnp.maximum(jnp.abs(free) - self.step * band, 0.0)

            # The multipliers cancel over all rows, since only gaps between groups are limited.
            return around(rising_root(lambda centre: -sizes @ around(centre), -4.0, 4.0))

        parts = zip(self.values, measured.rates, measured.sizes, bands, strict=True)
        move = jnp.stack([stepped(*part) for part in parts]) - self.values
        move /= jnp.maximum(jnp.abs(move).max() / _LARGEST_MOVE, 1.0)
        turn = jnp.sum(measured.sizes * move * self.move)
        factor = jnp.select([turn > 0, turn < 0], [_GROWTH, _SHRINKAGE], 1.0)
        return Multipliers(
            self.values + move, move, jnp.clip(self.step * factor, _LEAST_STEP, _MOST_STEP)
        )


def best_round(
    limit: Limit, history: Measured, right: Float[Array, " rounds"], noise: Scalar
) -> tuple[Array, Array]:
    """The round to keep, and whether it may meet the limit. `right` counts right decisions.

    Multipliers need not settle, as when scores are tied. So the last round gives way to one that
    clearly meets the limit, if it is clearly worse or clearly misses it.
    """
    last = len(right) - 1
    safe = jax.vmap(lambda measured: limit.gap(measured, 1.0))(history)
    missed = limit.is_missed(jax.tree.map(lambda leaf: leaf[last], history))
    merits = jnp.where(safe <= limit.max_gap, right, -jnp.inf)
    fallback = jnp.where(merits.max() > -jnp.inf, merits.argmax(), safe.argmin())
    chosen = jnp.where(missed | (merits.max() > right[last] + 4 * noise), fallback, last)
    return chosen, ~limit.is_missed(jax.tree.map(lambda leaf: leaf[chosen], history))
