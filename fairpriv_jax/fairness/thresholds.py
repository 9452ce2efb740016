"""The most accurate threshold for each group under a limit on the gap."""

from dataclasses import replace
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import Metric
from fairpriv_jax.fairness.scores import (
    BINS,
    Histogram,
    Thresholds,
    at_depth,
    common_depth,
    logit_at,
)
from fairpriv_jax.fairness.stages import Evidence

_HISTOGRAM, _COMMON, _CORRECTION, _CHECK = 5 / 11, 1 / 11, 4 / 11, 1 / 11  # shares of the budget
_WINDOWS = {1: 1001, 2: 101}  # positions tried for each rate, by the number of rates
_BIN_ERROR = 0.005  # in a rate, from taking a bin's scores as evenly spread


@pytree
class GroupThresholds:
    """A stage after training: the most accurate threshold for each group, from four counts.

    A histogram of scores gives first thresholds. A count of their decisions has far less noise,
    and corrects them. Each then leaves the common threshold only as far as a count at that one
    supports. If a last count shows that tied scores broke the limit, the stage cuts only at the
    histogram's edges.

    Attributes:
        limit: The gap to stay within.

    Example:
        >>> groups, logits = np.arange(4000) % 2, np.linspace(-2, 2, 4000)
        >>> rows = fairness.Dataset(logits + groups, (logits + groups > 0).astype(int), groups)
        >>> stage = fairness.GroupThresholds(fairness.Limit(0.05))
        >>> rule = jax.jit(lambda rows: stage.fit(fairness.Exact(rows, 2)))(rows)  # doctest: +SKIP
        >>> print(rule.logits[0] < rule.logits[1])  # doctest: +SKIP
        True
    """

    limit: Limit
    reads_rows: ClassVar[bool] = False

    def fit(self, evidence: Evidence) -> Thresholds:
        limit, metric = self.limit, self.limit.metric
        histogram = Histogram.of(evidence, share=_HISTOGRAM)
        # Negative counts would leave flat stretches, on which a threshold could slide far. Dropping
        # them biases the rates, but the second count corrects that.
        rising = replace(histogram, counts=jax.nn.relu(histogram.counts))
        rates, gains = rising.rates(metric), histogram.gains()
        rough_noise = histogram.rate_noise(metric)

        def rule(depths: Array) -> Thresholds:
            return Thresholds(logit_at(depths), jnp.ones(len(depths), bool))

        first = _best_depths(rates, gains, 0.9 * limit.max_gap, metric)
        counted = limit.measure(evidence, rule(first), share=_CORRECTION)
        expected = at_depth(rates, first[None, :, None])[..., 0]
        trust = 1 / (1 + counted.noise**2 / (rough_noise**2 + _BIN_ERROR**2))
        believed = Measured(
            expected + trust * (counted.rates - expected),
            counted.sizes,
            counted.noise * jnp.sqrt(trust),
        )
        width, supported = limit.aim(believed)
        inside = _best_depths(_bent(rates, expected, believed.rates), gains, width, metric)
        at_edges = _best_depths(histogram.rates(metric), gains, width, metric, interpolate=False)

        common = common_depth(gains)
        at_common = limit.measure(evidence, rule(jnp.full(len(gains), common)), share=_COMMON)
        own = at_common.own_shares()
        # The correction has less noise than that count, so more of a real departure is kept.
        odds = own * (at_common.variances() / believed.variances()).min(0)
        inside = common + odds / (odds + 1 - own) * (inside - common)
        missed = ties_break_limit(limit, evidence, histogram, rule(inside), share=_CHECK)
        depths = jnp.where(missed & own.any(), at_edges, inside)
        return Thresholds(logit_at(depths), supported, common=logit_at(common))


def ties_break_limit(
    limit: Limit, evidence: Evidence, histogram: Histogram, rule: Thresholds, *, share: float
) -> Array:
    """Whether a count of decisions shows a miss that the histogram's noise cannot explain."""
    counted = limit.measure(evidence, rule, share=share)
    noise = jnp.hypot(counted.noise, histogram.rate_noise(limit.metric))
    return limit.is_missed(replace(counted, noise=noise))


def _bent(rates: Array, old: Array, new: Array) -> Array:
    """Moves the point of each rising curve at rate `old` to `new`, and keeps its ends."""
    old, new = (jnp.clip(rate, 1e-4, 1 - 1e-4)[..., None] for rate in (old, new))
    return jnp.where(rates < old, rates * new / old, 1 - (1 - rates) * (1 - new) / (1 - old))


def _best_depths(
    rates: Float[Array, "rates groups edges"],
    gains: Float[Array, "groups edges"],
    width: Scalar,
    metric: Metric,
    *,
    interpolate: bool = True,
) -> Float[Array, " groups"]:
    """Slides a window of the allowed width over each rate, and lets each group pick inside it."""
    floors = jnp.linspace(0.0, 1.0, _WINDOWS[len(rates)]) * (1 - width)
    ceilings = floors / jnp.maximum(1 - width, 1e-9) if metric == "impact" else floors + width
    ceilings = jnp.where(width < 1, ceilings, 1.0)

    def depth_at(levels: Array) -> Float[Array, "rates groups windows"]:
        """Inverts the rising curves, by adding up the share of each bin that a level passes."""
        steps = jnp.maximum(jnp.diff(rates), 1e-12)[..., None, :]
        return jnp.clip((levels[:, None] - rates[..., None, :-1]) / steps, 0, 1).sum(-1)

    least, most = depth_at(floors), depth_at(ceilings)
    # With two rates, every window of one meets every window of the other.
    least = jnp.maximum(least[0, :, :, None], least[-1, :, None]) if len(rates) > 1 else least[0]
    most = jnp.minimum(most[0, :, :, None], most[-1, :, None]) if len(rates) > 1 else most[0]
    least, most = (end.reshape(len(gains), -1, 1) for end in (least, most))

    # Gain is linear between edges, so each group's best depth is an edge or an end of its range.
    edges = jnp.arange(BINS + 1.0)
    options = jnp.clip(edges, least, most)
    allowed = (least <= most) & (interpolate | (options == edges))
    values = jnp.where(allowed, at_depth(gains[:, None], options), -jnp.inf)
    window = values.max(-1).sum(0).argmax()
    return jax.vmap(lambda o, v: o[window, v[window].argmax()])(options, values)
