"""Reject-option classification (Kamiran, Karim and Zhang, 2012).

Within a band (t − m, t + m] of probability, privileged rows are refused and the others accepted.
That is one threshold for each side. The grid of bands is AIF360's.
"""

from dataclasses import field, replace
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float
from scipy.special import expit, logit

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.errors import require
from fairpriv_jax.fairness.limit import Limit, Measured
from fairpriv_jax.fairness.metrics import gap_between
from fairpriv_jax.fairness.scores import (
    Histogram,
    Thresholds,
    at_depth,
    common_depth,
    depth_of,
    logit_at,
)
from fairpriv_jax.fairness.stages import Evidence
from fairpriv_jax.fairness.thresholds import ties_break_limit

_CHECK_SHARE = 0.15
_CENTRES = np.linspace(0.01, 0.99, 100)
_MARGINS = np.linspace(0.0, np.minimum(_CENTRES, 1 - _CENTRES), 50, axis=1)
_CUTS = np.stack([(_CENTRES[:, None] + side * _MARGINS).ravel() for side in (-1, 1)])
_CUT_LOGITS = np.clip(logit(_CUTS.clip(0, 1)), -1e30, 1e30).astype(np.float32)


@pytree
class RejectOption:
    """A stage after training: the most accurate band that meets the limit.

    The privileged groups are those whose rate at probability ½ is above the overall one. If
    tied scores break the limit, the band's ends move to the histogram's edges. Groups that
    cannot be told apart get no band.

    Attributes:
        limit: The gap to stay within.

    Example:
        >>> groups, logits = np.arange(4000) % 2, np.linspace(-2, 2, 4000)
        >>> rows = fairness.Dataset(logits + groups, (logits + groups > 0).astype(int), groups)
        >>> stage = fairness.RejectOption(fairness.Limit(0.05))
        >>> rule = jax.jit(lambda rows: stage.fit(fairness.Exact(rows, 2)))(rows)  # doctest: +SKIP
        >>> print(rule.logits[0] < rule.logits[1])  # doctest: +SKIP
        True
    """

    limit: Limit
    reads_rows: ClassVar[bool] = False

    def fit(self, evidence: Evidence) -> Thresholds:
        require(not self.limit.has_operating_point, "Reject-option has no cost ratio or share.")
        histogram, metric = Histogram.of(evidence, share=1 - _CHECK_SHARE), self.limit.metric
        curves, sizes = histogram.rates(metric), histogram.sizes(metric)
        whole_gains = histogram.gains()
        plain = at_depth(curves, depth_of(jnp.zeros((1, 1, 1))))[..., 0]
        privileged = plain[0] > jnp.average(plain[0], weights=sizes[0])
        measured = Measured(plain, sizes, histogram.rate_noise(metric))
        width, differ = self.limit.aim(measured), measured.own_shares().any()
        supported, shortfall = self.limit.support_of_rule(measured, measured, ~differ)

        def best(depths: Float[Array, "groups bands"]) -> Thresholds:
            rates, gains = at_depth(curves, depths[None]), at_depth(whole_gains, depths)
            gaps = gap_between(rates.min(1), rates.max(1), metric).max(0)
            return _chosen(logit_at(depths), gains.sum(0), gaps, gaps <= width, supported)

        depths = depth_of(jnp.asarray(_CUT_LOGITS)[privileged.astype(int)])
        inside = best(depths)
        missed = ties_break_limit(self.limit, evidence, histogram, inside, share=_CHECK_SHARE)
        rule = optax.tree.where(missed, best(jnp.round(depths)), inside)
        common = logit_at(common_depth(whole_gains))
        alike = Thresholds(jnp.full(len(sizes[0]), common), supported, jnp.array(True))
        rule = optax.tree.where(differ, rule, alike)
        return replace(rule, common=common, shortfall=shortfall)


@pytree
class PaperRejectOption:
    """AIF360's `RejectOptionClassification`, which maximises balanced accuracy on exact scores.

    It reads rows without noise, so no ε covers the model. Where no band keeps the gap within its
    ends, it takes the smallest gap, and AIF360 the most negative.

    Attributes:
        privileged: The privileged group's index, from 0 in the order of the sorted names.
        lower: The least that the other groups' rate minus the privileged group's may be.
        upper: The most that it may be.

    Example:
        >>> groups, logits = np.arange(4000) % 2, np.linspace(-2, 2, 4000)
        >>> rows = fairness.Dataset(logits + groups, (logits + groups > 0).astype(int), groups)
        >>> print(fairness.PaperRejectOption(privileged=1).fit(fairness.Exact(rows, 2)).feasible)
        True
    """

    privileged: int = field(metadata=STATIC)
    lower: float = -0.05
    upper: float = 0.05
    reads_rows: ClassVar[bool] = True

    def fit(self, evidence: Evidence) -> Thresholds:
        require(
            self.privileged in range(evidence.group_count),
            f"privileged must be a group's index, from 0 in sorted order, not {self.privileged!r}.",
        )
        rows = jax.device_get(evidence.rows())
        scores, sides = expit(rows.features.astype(np.float64)), rows.groups == self.privileged
        sizes, passed = np.zeros((2, 2, 1)), np.zeros((2, 2, _CUTS.shape[1]))
        for side, label in np.ndindex(2, 2):
            own = np.sort(scores[(sides == side) & (rows.labels == label)])
            sizes[side, label] = len(own)
            passed[side, label] = len(own) - np.searchsorted(own, _CUTS[side], side="right")
        by_side, by_label = (passed.sum(axis) / sizes.sum(axis).clip(1) for axis in (1, 0))
        gaps = by_side[0] - by_side[1]
        groups = np.arange(evidence.group_count)
        return _chosen(
            _CUT_LOGITS[(groups == self.privileged).astype(int)],
            by_label[1] - by_label[0],
            np.abs(gaps),
            (self.lower <= gaps) & (gaps <= self.upper),
            np.ones(len(groups), bool),
        )


@jax.jit
def _chosen(
    cuts: Float[Array, "groups bands"],
    merits: Float[Array, " bands"],
    gaps: Float[Array, " bands"],
    allowed: Bool[Array, " bands"],
    supported: Bool[Array, " groups"],
) -> Thresholds:
    best = jnp.where(
        allowed.any(), jnp.where(allowed, merits, -jnp.inf).argmax(), jnp.nanargmin(gaps)
    )
    return Thresholds(cuts[:, best], supported, allowed.any())
