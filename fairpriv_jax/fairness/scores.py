"""Thresholds on a score, and what a histogram of scores says that each one would do."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.fairness.metrics import Metric, stratify
from fairpriv_jax.fairness.stages import Evidence
from fairpriv_jax.model.decisions import Cuts

BINS = 24
_SPREAD = 2.0  # bins are even in sigmoid(logit / _SPREAD)
_SLOPES, _CENTRES = np.geomspace(0.25, 4, 9), np.linspace(-4, 4, 81)
_CURVE_ERROR = 0.05  # in a bin's share of positives
_NEVER = 1e30  # a finite threshold that no score passes


@pytree
class Thresholds:
    """A row is positive when its logit is above its group's threshold.

    Attributes:
        logits: Each group's threshold.
        supported: False for a group whose rate the counts cannot fix to within the limit.
        feasible: False when the fit found no way to meet the limit, and took the smallest gap.
        common: The threshold for groups that have none of their own.
        shortfall: How many times the rows, or else the ε, it would take to support every group.

    Example:
        >>> rule = fairness.Thresholds(np.array([0.0, 1.0]), supported=np.array([True, True]))
        >>> rule.decide(np.array([0.5, 0.5]), groups=np.array([0, 1])).tolist()
        [True, False]
    """

    logits: Float[Array, " groups"]
    supported: Bool[Array, " groups"]
    feasible: Bool[Array, ""] | bool = True
    common: Scalar = 0.0
    shortfall: Float[Array, " 2"] | None = None

    def decide(self, logits: Float[Array, " rows"], groups: Int[Array, " rows"]) -> Array:
        return logits > jnp.asarray(self.logits)[groups]

    def for_model(self, groups: int) -> Cuts:
        """With no group named, the one threshold is everyone's."""
        logits = np.asarray(self.logits, np.float32)
        common = np.asarray(self.common if groups else logits[0], np.float32)
        supported = np.asarray(self.supported, bool)[:groups].tolist()
        return Cuts(logits[:groups], common, supported, bool(self.feasible))


def depth_of(logits: Array) -> Array:
    """How many bins lie above a logit, from 0 to `BINS`."""
    return BINS * jax.nn.sigmoid(-jnp.nan_to_num(logits, nan=-_NEVER) / _SPREAD)


def logit_at(depths: Array) -> Array:
    logits = -_SPREAD * jax.scipy.special.logit(jnp.clip(depths / BINS, 0.0, 1.0))
    return jnp.clip(logits, -_NEVER, _NEVER)


@pytree
class Histogram:
    """Rows by group, label and depth, with the standard deviation of each count's noise."""

    counts: Float[Array, "groups 2 bins"]
    noise: Scalar

    @classmethod
    def of(cls, evidence: Evidence, *, share: float = 1.0) -> "Histogram":
        counts, noise = evidence.count(
            lambda rows: (rows.groups, rows.labels, jnp.minimum(depth_of(rows.features), BINS - 1)),
            (evidence.group_count, 2, BINS),
            share=share,
        )
        # A group that is lost in the noise borrows the shape of the whole.
        sizes = counts.sum((1, 2), keepdims=True)
        borrowed = counts.sum(0) * jnp.maximum(sizes, 1.0) / jnp.maximum(counts.sum(), 1.0)
        return cls(jnp.where(sizes <= 2 * noise * (2 * BINS) ** 0.5, borrowed, counts), noise)

    def sizes(self, metric: Metric) -> Float[Array, "rates groups"]:
        return jnp.maximum(stratify(self.counts, metric).sum(-1), 1.0)

    def rates(self, metric: Metric) -> Float[Array, "rates groups edges"]:
        """The metric's rates at each whole depth, made to rise strictly from 0 to 1."""
        passed = jnp.pad(jnp.cumsum(self.counts, axis=-1), ((0, 0), (0, 0), (1, 0)))
        noisy = stratify(passed, metric) / self.sizes(metric)[..., None]
        even = (jax.lax.cummax(noisy, axis=2) + jax.lax.cummin(noisy, axis=2, reverse=True)) / 2
        even = jnp.clip(even, 0.0, 1.0).at[..., 0].set(0.0).at[..., -1].set(1.0)
        return even * (1 - 1e-5) + jnp.linspace(0.0, 1e-5, BINS + 1)

    def passed(self) -> Float[Array, "groups edges"]:
        """The rows above each whole depth."""
        return self.rates("parity")[0] * self.sizes("parity")[0, :, None]

    def gains(self, break_even: Scalar = 0.5) -> Float[Array, "groups edges"]:
        """Twice the positives above each whole depth, less that share of all rows above it.

        Where noise swamps a bin, its share of positives comes from logistic curves in the score,
        each weighed by its fit to the whole group.
        """
        negatives, positives = self.counts[:, 0], self.counts[:, 1]
        totals = jnp.diff(self.passed())
        middles = logit_at(jnp.arange(BINS) + 0.5)
        slopes, centres = (grid.reshape(-1, 1) for grid in np.meshgrid(_SLOPES, _CENTRES))
        curves = jax.nn.sigmoid(slopes * (middles - centres) + jax.scipy.special.logit(break_even))
        misfits = (1 - curves) * positives[:, None] - curves * negatives[:, None]
        leeway = (_CURVE_ERROR * totals) ** 2 + 1e-6
        spreads = self.noise**2 * (curves**2 + (1 - curves) ** 2) + leeway[:, None]
        weights = jax.nn.softmax(-((misfits**2 / spreads).sum(-1) + centres[:, 0] ** 2) / 2)
        smooth = totals * (2 * (weights[..., None] * curves).sum(1) - 1)
        trust = leeway / (leeway + self.noise**2)
        gains = (
            trust * (positives - negatives) + (1 - trust) * smooth + (1 - 2 * break_even) * totals
        )
        return jnp.pad(jnp.cumsum(gains, axis=-1), ((0, 0), (1, 0)))

    def rate_noise(self, metric: Metric) -> Float[Array, "rates groups"]:
        """The count above a threshold spans about a quarter of a group's cells."""
        return self.noise * (BINS / 2) ** 0.5 / self.sizes(metric)


def common_depth(gains: Float[Array, "groups edges"]) -> Array:
    """The most accurate single threshold for all groups."""
    return gains.sum(0).argmax().astype(gains.dtype)


def at_depth(curves: Float[Array, "*batch edges"], depths: Float[Array, "*batch n"]) -> Array:
    """Reads curves between their whole depths."""
    below = jnp.clip(depths.astype(jnp.int32), 0, BINS - 1)
    low, high = (jnp.take_along_axis(curves, below + step, axis=-1) for step in (0, 1))
    return low + (high - low) * (depths - below)
