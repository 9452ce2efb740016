"""The most accurate threshold for each group under a limit on the gap."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import Metric
from fairpriv_jax.fairness.operating_point import Zoom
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
_HALVINGS = 14
_BIN_ERROR = 0.005  # in a rate, from taking a bin's scores as evenly spread


@pytree
class GroupThresholds:
    """A stage after training: the most accurate threshold for each group, from four counts.

    A histogram of scores gives first thresholds. A count of their decisions has far less noise,
    and corrects them. Each then leaves the common threshold only as far as a count at that one
    supports. If a last count shows that tied scores broke the limit, the stage cuts only at the
    histogram's edges.

    Attributes:
        limit: The gap to stay within, and any cost ratio or share to accept.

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
        if not self.limit.has_operating_point:
            return _thresholds(self.limit, evidence, 0.5)
        zoom = Zoom.found(self.limit, evidence)
        return zoom.undone(_thresholds(self.limit, zoom.applied(evidence), zoom.chance))


def _thresholds(limit: Limit, evidence: Evidence, break_even: Scalar) -> Thresholds:
    histogram, metric = Histogram.of(evidence, share=_HISTOGRAM), limit.metric
    # Negative counts would leave flat stretches, on which a threshold could slide far. Dropping
    # them biases the rates, but the second count corrects that.
    rates = replace(histogram, counts=jax.nn.relu(histogram.counts)).rates(metric)
    gains, passed = histogram.gains(break_even), histogram.passed()
    best = partial(_best_at_share, limit, gains, passed / passed[:, -1].sum())

    def rule(depths: Array) -> Thresholds:
        return Thresholds(logit_at(depths), jnp.ones(len(depths), bool))

    first = best(rates, 0.85 * limit.max_gap)
    counted = limit.measure(evidence, rule(first), share=_CORRECTION)
    expected = at_depth(rates, first[None, :, None])[..., 0]
    trust = 1 / (1 + counted.noise**2 / (histogram.rate_noise(metric) ** 2 + _BIN_ERROR**2))
    believed = Measured(
        expected + trust * (counted.rates - expected),
        counted.sizes,
        counted.noise * jnp.sqrt(trust),
    )
    width = limit.aim(believed)
    inside = best(_bent(rates, expected, believed.rates), width)
    at_edges = best(histogram.rates(metric), width, interpolate=False)

    common = common_depth(gains)
    if limit.accept_share is not None:
        wanted = limit.accept_share * passed[:, -1].sum()
        common = jnp.interp(wanted, passed.sum(0), jnp.arange(BINS + 1.0))
    at_common = limit.measure(evidence, rule(jnp.full(len(gains), common)), share=_COMMON)
    labels = Measured.of(histogram.counts.sum(-1)[None], histogram.noise * BINS**0.5)
    own = jax.tree.map(lambda *both: jnp.vstack(both), at_common, labels).own_shares()
    # The correction has less noise than that count, so more of a real departure is kept.
    odds = own * (at_common.variances() / believed.variances()).min(0)
    inside = common + odds / (odds + 1 - own) * (inside - common)
    missed = ties_break_limit(limit, evidence, histogram, rule(inside), share=_CHECK)
    depths = jnp.where(missed & own.any(), at_edges, inside)
    supported, shortfall = limit.support_of_rule(believed, at_common, ~own.any())
    return Thresholds(logit_at(depths), supported, common=logit_at(common), shortfall=shortfall)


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


def _best_at_share(
    limit: Limit,
    gains: Float[Array, "groups edges"],
    passed: Float[Array, "groups edges"],
    rates: Float[Array, "rates groups edges"],
    width: Scalar,
    *,
    interpolate: bool = True,
) -> Float[Array, " groups"]:
    """Meets any `accept_share` by a bonus for each accepted row. `passed` is in shares of all."""
    best = partial(_best_depths, rates, width=width, metric=limit.metric, interpolate=interpolate)
    if (share := limit.accept_share) is None:
        return best(gains)

    def halve(_: Array, bracket: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        bonus = bracket[0].mean()
        depths = best(gains / jnp.abs(jnp.diff(gains)).sum() + jnp.sinh(bonus) * passed)
        excess = at_depth(passed, depths[:, None]).sum() - share
        found, side = (bonus, depths, excess), (excess > 0).astype(int)
        return jax.tree.map(lambda ends, end: ends.at[side].set(end), bracket, found)

    ends = jnp.array([0.0, 1.0])
    start = 12 * ends - 6, BINS * jnp.outer(ends, jnp.ones(len(gains))), ends - share
    _, (low, high), (below, above) = jax.lax.fori_loop(0, _HALVINGS, halve, start)
    part = below / (below - above)
    return low + (part if interpolate else jnp.round(part)) * (high - low)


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
