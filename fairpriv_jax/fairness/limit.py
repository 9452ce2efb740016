"""A limit on the gap, and what noisy counts can say about it."""

from dataclasses import field, replace

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.fairness.metrics import Metric, gap_between, strata
from fairpriv_jax.fairness.stages import Evidence, Rule

_LEEWAY = 0.0015  # in a rate, however many rows there are
_FINEST_GAP = 0.01  # no group is blamed for being too small to resolve less than this


@pytree
class Measured:
    """Rates, the rows behind each, and the standard deviation that privacy noise gives each."""

    rates: Float[Array, "rates groups"]
    sizes: Float[Array, "rates groups"]
    noise: Float[Array, "rates groups"]


@pytree
class Limit:
    """A limit on the gap between groups, for a stage to meet.

    Attributes:
        max_gap: The largest gap allowed.
        metric: "parity", "impact", "opportunity" or "odds".
        margin: So that new rows also meet the limit, stages aim this many standard errors inside
            it, but not below half of it.

    Example:
        >>> four_fifths = fairness.GroupThresholds(fairness.Limit(0.2, "impact"))
    """

    max_gap: Scalar
    metric: Metric = field(default="parity", metadata=STATIC)
    margin: Scalar = 1.0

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
        sizes = jnp.maximum(counts.sum(-1), 1.0)
        rates = jnp.clip(counts[..., 1] / sizes, 0.0, 1.0)
        return Measured(rates, sizes, noise * jnp.hypot(rates, 1 - rates) / sizes)

    def aim(self, measured: Measured) -> tuple[Array, Bool[Array, " groups"]]:
        """The gap to aim for, which is at least half the limit, and the groups that support it."""
        sizes = measured.sizes
        pooled = (measured.rates * sizes).sum(1, keepdims=True) / sizes.sum(1, keepdims=True)
        pooled = jnp.clip(pooled, 0.01, 0.99)
        variances = pooled * (1 - pooled) / sizes + measured.noise**2
        variances = (variances / pooled**2 if self.metric == "impact" else variances).max(0)
        supported = jnp.sqrt(variances) <= jnp.maximum(self.max_gap, _FINEST_GAP)
        error = jnp.sqrt(jax.lax.top_k(jnp.append(variances * supported, 0), 2)[0].sum())
        return jnp.maximum(self.max_gap - self.margin * error, self.max_gap / 2), supported

    def gap(self, measured: Measured, stds: float) -> Array:
        """The gap, with each rate moved outward by so many standard deviations of its noise."""
        slack = stds * measured.noise
        lowest, highest = (measured.rates - slack).min(1), (measured.rates + slack).max(1)
        return gap_between(lowest, jnp.maximum(highest, lowest + 1e-9), self.metric).max()

    def is_missed(self, measured: Measured) -> Bool[Array, ""]:
        """Whether the gap passes the limit by more than noise and a little sampling error."""
        leeway = jnp.sqrt(measured.noise**2 + 0.06 / measured.sizes + _LEEWAY**2)
        return self.gap(replace(measured, noise=leeway), -1.5) > self.max_gap
