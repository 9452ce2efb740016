"""A limit on the gap that is met during training, so that prediction needs no group.

Lagrange multipliers add a cost to each group's positive decisions (Agarwal and others, 2018).
Training sees the costs as weights and labels, and counts of its decisions move the multipliers.
"""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.scipy.special import logit
from jaxtyping import Array, Float

from fairpriv_jax.core import pytree
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.roots import rising_root

_FIRST_STEP, _LEAST_STEP, _MOST_STEP = 1.5, 0.3, 40.0
_GROWTH, _SHRINKAGE = 1.3, 0.7
_LARGEST_MOVE = 0.3  # or that share of the largest multiplier
_SMALLNESS, _MOST_REACH = 0.6, 12.0  # a step grows by this power of how much smaller its group is
_SHARE_STEP = 0.45  # in the break-even log odds, for each one by which the accepted share is off


@pytree
class Multipliers:
    """The multipliers for each row, with their last move and its step size."""

    values: Float[Array, "rates groups"]
    move: Float[Array, "rates groups"]
    step: Array
    break_even: Array  # as log odds; an accepted share moves it

    @classmethod
    def start(cls, limit: Limit, group_count: int) -> "Multipliers":
        zeros = jnp.zeros((len(strata(limit.metric)), group_count))
        return cls(zeros, zeros, jnp.float32(_FIRST_STEP), logit(jnp.float32(limit.break_even)))

    def gains(self, limit: Limit) -> Float[Array, "2 groups+1"]:
        """Of accepting a row, by label and group, after its cost. The unnamed group has no cost."""
        chance = jax.nn.sigmoid(self.break_even)
        plain = (jnp.array([[0.0], [1.0]]) - chance) / jnp.maximum(chance, 1 - chance)
        costs = (strata(limit.metric)[:, :, None] * self.values[:, None]).sum(0)
        return plain - jnp.pad(costs, ((0, 0), (0, 1))) * jnp.sqrt(jnp.abs(plain).min())

    def updated(self, limit: Limit, measured: Measured, steady: Measured) -> "Multipliers":
        """One proximal step. It grows while the multipliers keep their direction, or shrinks.

        `steady` has the noise that is left in a mean of many such counts.
        """
        # A group too small to measure gets a wider band, so that its noise steers nothing.
        slack = jax.nn.relu(steady.noise - limit.max_gap)
        scale = measured.rates.max(1, keepdims=True) if limit.metric == "impact" else 1.0
        width = limit.aim(steady)
        bands = jnp.broadcast_to(scale * width / 2 + slack, self.values.shape)
        # A small group's rows need a larger cost each, to weigh against everyone else's.
        reach = jnp.minimum(
            (measured.sizes.max(1, keepdims=True) / measured.sizes) ** _SMALLNESS, _MOST_REACH
        )
        steps = self.step * reach

        def stepped(values: Array, rates: Array, sizes: Array, band: Array, step: Array) -> Array:
            def around(centre: Array) -> Array:
                free = values + step * (rates - centre)
                return jnp.sign(free) * jnp.maximum(jnp.abs(free) - step * band, 0.0)

            # The multipliers cancel over all rows, since only gaps between groups are limited.
            return around(rising_root(lambda centre: -sizes @ around(centre), -4.0, 4.0))

        parts = self.values, measured.rates, measured.sizes, bands, steps
        move = jax.vmap(stepped)(*parts) - self.values
        largest = _LARGEST_MOVE * jnp.maximum(jnp.abs(self.values).max(), reach)
        move /= jnp.maximum(jnp.abs(move / largest).max(), 1.0)
        turn = jnp.sum(measured.sizes * move * self.move)
        factor = jnp.select([turn > 0, turn < 0], [_GROWTH, _SHRINKAGE], 1.0)
        step = jnp.clip(self.step * factor, _LEAST_STEP, _MOST_STEP)
        return replace(self, values=self.values + move, move=move, step=step)

    def toward_share(self, limit: Limit, accepted: Array) -> "Multipliers":
        if limit.accept_share is None:
            return self
        share = limit.accept_share
        excess = jnp.clip((accepted - share) / (share * (1 - share)), -1, 1)
        return replace(self, break_even=self.break_even + _SHARE_STEP * excess)
