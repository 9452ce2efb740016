"""A limit on the gap, and what noisy counts can say about it."""

from dataclasses import field, replace

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float
from scipy.special import chdtri, ndtr, ndtri

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.fairness.metrics import Metric, gap_between, strata
from fairpriv_jax.fairness.stages import Evidence, Rule

_LEEWAY = 0.0015  # in a rate, however many rows there are
_FINEST_GAP = 0.01  # no group is blamed for being too small to resolve less than this
_FALSE_ALARMS = 0.02  # the chance that groups which are alike are taken to differ
_PROOF = 0.065  # of the limit, at most: further margin, so that the rows can show it to be met
_POWER = 1.3  # times as many standard errors, for a test to see a gap at the limit
_SUPPORT = 2.6  # standard errors of a gap that must fit in the limit


@pytree
class Measured:
    """Rates, the rows behind each, and the standard deviation that privacy noise gives each."""

    rates: Float[Array, "rates groups"]
    sizes: Float[Array, "rates groups"]
    noise: Float[Array, "rates groups"]

    @classmethod
    def of(cls, counts: Float[Array, "rates groups 2"], noise: Scalar) -> "Measured":
        """From counts of the rows without and with a trait, each with that noise."""
        sizes = jnp.maximum(counts.sum(-1), 1.0)
        rates = jnp.clip(counts[..., 1] / sizes, 0.0, 1.0)
        return cls(rates, sizes, noise * jnp.hypot(rates, 1 - rates) / sizes)

    def pooled(self) -> Float[Array, "rates 1"]:
        rates = jnp.average(self.rates, axis=1, weights=self.sizes, keepdims=True)
        return jnp.clip(rates, 0.01, 0.99)

    def sampling_variances(self) -> Float[Array, "rates groups"]:
        return self.pooled() * (1 - self.pooled()) / self.sizes

    def variances(self) -> Float[Array, "rates groups"]:
        """Of each rate about its group's true one, from sampling and from noise."""
        return self.sampling_variances() + self.noise**2

    def own_shares(self) -> Float[Array, " groups"]:
        """How much of each group's departure from the others is real, from 0 to 1.

        It is 0 unless a test finds that the groups differ, as a whole or in that one. The variance
        between them is DerSimonian and Laird's (1986).
        """
        (rates, count), weights = self.rates.shape, 1 / self.variances()
        if count == 1:
            return jnp.zeros(1)
        total, level = weights.sum(1, keepdims=True), _FALSE_ALARMS / 2 / rates
        centre = (weights * self.rates).sum(1, keepdims=True) / total
        squares, leverage = weights * (self.rates - centre) ** 2, weights / total
        statistic = squares.sum(1, keepdims=True)
        between = (statistic - count + 1) / (weights * (1 - leverage)).sum(1, keepdims=True)
        between *= statistic > chdtri(count - 1, level)
        stands_out = squares > chdtri(1, level / count) * (1 - leverage)
        signal = jnp.maximum(between * weights, stands_out * squares)
        return (signal / (1 + signal)).max(0)


def _range_factor(groups: int) -> float:
    """About how much further the extremes of so many rates stray than those of two."""
    groups = max(groups, 2)
    return float(ndtri(1 - 2 * ndtr(-1) / groups)) * (2 - 1 / (groups - 1)) ** 0.5


@pytree
class Limit:
    """A limit on the gap between groups, for a stage to meet.

    Attributes:
        max_gap: The largest gap allowed.
        metric: "parity", "impact", "opportunity" or "odds".
        margin: So that new rows also meet the limit, stages aim this many standard errors inside
            it for two groups, and further for more.
        cost_ratio: What a false negative costs, in false positives. By default 1.
        accept_share: The share of all rows to accept, in place of a cost ratio.

    Example:
        >>> four_fifths = fairness.GroupThresholds(fairness.Limit(0.2, "impact"))
    """

    max_gap: Scalar
    metric: Metric = field(default="parity", metadata=STATIC)
    margin: Scalar = 1.4
    cost_ratio: Scalar | None = None
    accept_share: Scalar | None = None

    @property
    def has_operating_point(self) -> bool:
        return self.cost_ratio is not None or self.accept_share is not None

    @property
    def break_even(self) -> Scalar:
        """The chance of the positive label at which both decisions cost the same."""
        return 0.5 if self.cost_ratio is None else 1 / (1 + self.cost_ratio)

    def measure(self, evidence: Evidence, rule: Rule, *, share: float = 1.0) -> Measured:
        """Counts the rule's decisions."""
        members = strata(self.metric)
        # A label that no rate counts gets an index past the end.
        stratum = jnp.where(members.any(0), members.argmax(0), len(members))
        counts, noise = evidence.count(
            lambda rows: (
                stratum[rows.labels],
                rows.groups,
                rule.decide(rows.features, rows.groups),
            ),
            (len(members), evidence.group_count, 2),
            share=share,
        )
        return Measured.of(counts, noise)

    def aim(self, measured: Measured) -> Array:
        """The gap to aim for."""
        variances, count = jnp.add(*self._variances(measured)), measured.rates.shape[1]
        stds, finest = jnp.sqrt(variances.max(0)), jnp.maximum(self.max_gap, _FINEST_GAP)
        worst_two = jax.lax.top_k(jnp.append(stds * (stds <= finest), 0), 2)[0]
        margin = self.margin * _range_factor(count) * jnp.linalg.norm(worst_two)
        margin += jnp.minimum(margin / 2, _PROOF * self.max_gap)
        return jnp.maximum(self.max_gap - margin, self.max_gap / max(count, 2))

    def support(self, measured: Measured) -> tuple[Bool[Array, " groups"], Float[Array, " 2"]]:
        """The groups that can hold the limit, and how many times the rows, or ε, all would need."""
        error = _SUPPORT * _range_factor(measured.rates.shape[1])
        allowed = (jnp.maximum(self.max_gap, _FINEST_GAP) / error) ** 2
        # A gap has two ends, and the other is at best the largest group.
        sampling, noise = (
            (v + v.min(1, keepdims=True)) / allowed for v in self._variances(measured)
        )
        rows = (sampling + jnp.sqrt(sampling**2 + 4 * noise)) / 2
        epsilon = jnp.where(sampling < 1, jnp.sqrt(noise / (1 - sampling)), jnp.inf)
        return rows.max(0) <= 1, jnp.array([rows.max(), epsilon.max()])

    def support_of_rule(
        self, measured: Measured, at_common: Measured, is_common: Array
    ) -> tuple[Bool[Array, " groups"], Float[Array, " 2"]]:
        """The same for a rule that keeps one threshold unless `at_common` shows groups to differ.

        Where it was kept and may break the limit, the rows must be enough for that test to see so.
        """
        spread = replace(at_common, noise=jnp.sqrt(at_common.variances()))
        is_doubtful = is_common & (self.gap(spread, 0.9) > self.max_gap)
        weaker = Measured(at_common.rates, at_common.sizes / _POWER**2, at_common.noise * _POWER)
        return optax.tree.where(is_doubtful, self.support(weaker), self.support(measured))

    def _variances(self, measured: Measured) -> tuple[Array, Array]:
        """Those from sampling and from noise, on the gap's scale."""
        scale = measured.pooled() ** 2 if self.metric == "impact" else 1.0
        return measured.sampling_variances() / scale, measured.noise**2 / scale

    def gap(self, measured: Measured, stds: float) -> Array:
        """The gap, with each rate moved outward by so many standard deviations of its noise."""
        slack = stds * measured.noise
        lowest, highest = (measured.rates - slack).min(1), (measured.rates + slack).max(1)
        return gap_between(lowest, jnp.maximum(highest, lowest + 1e-9), self.metric).max()

    def is_missed(self, measured: Measured) -> Bool[Array, ""]:
        """Whether the gap passes the limit by more than noise and a little sampling error."""
        leeway = jnp.sqrt(measured.noise**2 + 0.06 / measured.sizes + _LEEWAY**2)
        return self.gap(replace(measured, noise=leeway), -1.5) > self.max_gap
