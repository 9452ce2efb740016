"""Accuracy and group fairness, from counts of rows by group, label and decision."""

from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import ndtri

from fairpriv_jax.choices import Metric
from fairpriv_jax.errors import require

STANDARDS: dict[str, tuple[Metric, float]] = {
    "lenient": ("parity", 0.1),
    "strict": ("parity", 0.05),
    "four_fifths": ("impact", 0.2),
}
"""The PFairDP paper's thresholds, each as a metric and the largest gap that passes."""

Counts = Float[Array, "*batch groups 2 2"]

# For each rate that a metric compares, the labels of the rows that it counts.
_STRATA = {
    "parity": [[1, 1]],
    "impact": [[1, 1]],
    "opportunity": [[0, 1]],
    "odds": [[0, 1], [1, 0]],
}


def strata(metric: Metric) -> Int[np.ndarray, "rates 2"]:
    """Marks the labels whose rows make up each of the metric's rates."""
    names = ", ".join(get_args(Metric))
    require(metric in _STRATA, f"The metric must be one of {names}, not {metric!r}.")
    return np.array(_STRATA[metric])


def confusion(
    decisions: Bool[Array, " rows"],
    labels: Int[Array, " rows"],
    groups: Int[Array, " rows"],
    *,
    group_count: int,
) -> Float[Array, "groups 2 2"]:
    """Counts rows by group, label and decision.

    Args:
        decisions: Each row's decision, 0 or 1.
        labels: Each row's label, 0 or 1.
        groups: Each row's group, from 0.
        group_count: How many groups there are.

    Returns:
        The counts. Any other value raises `InputError`, or under `jit` makes them all NaN.

    Example:
        >>> counts = fairness.confusion([1, 0, 1], [1, 1, 0], [0, 0, 1], group_count=2)
        >>> counts.tolist()
        [[[0.0, 0.0], [1.0, 1.0]], [[0.0, 1.0], [0.0, 0.0]]]
    """
    shape = group_count, 2, 2
    given = {"groups": groups, "labels": labels, "decisions": decisions}
    if any(isinstance(values, jax.core.Tracer) for values in given.values()):
        cells = jnp.stack(list(given.values()))
        is_valid = ((cells >= 0) & (cells < jnp.array(shape)[:, None]) & (cells % 1 == 0)).all()
        counts = jnp.zeros(shape, jnp.int32).at[*cells.astype(jnp.int32)].add(1)
        return jnp.where(is_valid, counts, jnp.nan).astype(jnp.float32)
    indices = [_indices(*entry, size) for entry, size in zip(given.items(), shape, strict=True)]
    lengths = [len(index) for index in indices]
    require(len(set(lengths)) == 1, f"groups, labels and decisions have {lengths} rows.")
    flat = np.bincount(np.ravel_multi_index(indices, shape), minlength=4 * group_count)
    return jax.device_put(flat.reshape(shape).astype(np.float32))


def _indices(name: str, given: Any, size: int) -> np.ndarray:
    values = np.asarray(given)
    strays = values[~np.isin(values, np.arange(size))]
    require(
        not len(strays), f"{name} must be from 0 to {size - 1}, but hold {strays[:3].tolist()}."
    )
    return values.astype(np.intp)


def accuracy(counts: Counts) -> Float[Array, "*batch"]:
    """The share of decisions that equal their labels.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.

    Returns:
        The accuracy over all groups.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(fairness.accuracy(counts))
        0.8
    """
    return (counts[..., 0, 0] + counts[..., 1, 1]).sum(-1) / counts.sum((-3, -2, -1))


def stratify(counts: Float[Array, "*batch groups 2 cells"], metric: Metric) -> Array:
    """Regroups counts by the metric's rates, to the shape (..., rates, groups, cells)."""
    return (strata(metric)[:, None, :, None] * jnp.expand_dims(counts, -4)).sum(-2)


def rates(counts: Counts, metric: Metric = "parity") -> Float[Array, "*batch rates groups"]:
    """The rates of positive decisions that a metric compares between groups.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.
        metric: "parity", "impact", "opportunity" or "odds".

    Returns:
        A row for each rate, of which "odds" has two, and a column for each group. NaN without rows.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(fairness.rates(counts))
        [[0.4 0.6]]
    """
    decisions = stratify(counts, metric)
    return decisions[..., 1] / decisions.sum(-1)


def rate_intervals(
    counts: Counts, metric: Metric = "parity", *, confidence: float = 0.95
) -> tuple[Array, Array]:
    """Wilson's interval for each of `rates`.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.
        metric: "parity", "impact", "opportunity" or "odds".
        confidence: The chance that one interval holds its rate.

    Returns:
        The lower and the upper ends, each shaped like `rates`.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> lower, upper = fairness.rate_intervals(counts)
        >>> print(lower)
        [[0.30... 0.50...]]
    """
    z, rate = ndtri(0.5 + confidence / 2), rates(counts, metric)
    sizes = stratify(counts, metric).sum(-1)
    centre = rate + z**2 / (2 * sizes)
    half = z * jnp.sqrt(rate * (1 - rate) / sizes + z**2 / (4 * sizes**2))
    shrink = 1 + z**2 / sizes
    return jnp.maximum((centre - half) / shrink, 0.0), jnp.minimum((centre + half) / shrink, 1.0)


def gap_between(lowest: Array, highest: Array, metric: Metric) -> Array:
    return 1 - lowest / highest if metric == "impact" else highest - lowest


def gap(counts: Counts, metric: Metric = "parity") -> Float[Array, "*batch"]:
    """How far apart the groups' rates are, from 0 to 1.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.
        metric: "parity" is the highest rate of positive decisions minus the lowest, and "impact" is
            1 minus the lowest over the highest. "opportunity" is the spread of true-positive rates,
            and "odds" the larger of that and the spread of false-positive rates.

    Returns:
        The gap. A group without the rate is left out, and fewer than two groups give NaN.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(fairness.gap(counts), fairness.gap(counts, "opportunity"))
        0.20... 0.083...
    """
    rate = rates(counts, metric)
    gaps = gap_between(jnp.nanmin(rate, -1), jnp.nanmax(rate, -1), metric)
    return jnp.where(jnp.isfinite(rate).sum(-1) >= 2, gaps, jnp.nan).max(-1)


def disparate_impact(counts: Counts) -> Float[Array, "*batch"]:
    """The lowest group's rate of positive decisions over the highest's.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.

    Returns:
        The ratio, which is 1 when groups are treated alike. NaN if it is undefined.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(fairness.disparate_impact(counts))
        0.66...
    """
    return 1 - gap(counts, "impact")


def gap_interval(
    counts: Float[Array, "groups 2 2"], metric: Metric = "parity"
) -> tuple[Array, Array]:
    """A 95% interval for the gap, which holds for all pairs of groups at once.

    Each pair's Wilson intervals are joined as by Newcombe (1998), or for a ratio as by Donner and
    Zou (2012).

    Args:
        counts: Rows by group, label and decision, from `confusion`.
        metric: "parity", "impact", "opportunity" or "odds".

    Returns:
        The lower and the upper end, which are NaN if the gap is.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(*jax.jit(fairness.gap_interval)(counts))
        0.06... 0.32...
    """
    rate = rates(counts, metric)
    pairs = len(rate) * max(len(counts) * (len(counts) - 1) // 2, 1)
    low, high = rate_intervals(counts, metric, confidence=1 - 0.05 / pairs)
    # Axis 1 is the favoured group of a pair, and axis 2 the other.
    (a, a_low, a_high), (b, b_low, b_high) = (
        [jnp.expand_dims(x, axis) for x in (rate, low, high)] for axis in (2, 1)
    )
    if metric == "impact":
        lower = 1 - 1 / _least_ratio(a, a_low, b, b_high)
        upper = 1 - _least_ratio(b, b_low, a, a_high)
    else:
        lower = a - b - jnp.hypot(a - a_low, b_high - b)
        upper = a - b + jnp.hypot(a_high - a, b - b_low)
    distinct = ~jnp.eye(len(counts), dtype=bool)
    ends = [jnp.nanmax(jnp.where(distinct, end, jnp.nan)) for end in (lower, upper)]
    lower, upper = jnp.where(jnp.isnan(gap(counts, metric)), jnp.nan, jnp.array(ends).clip(0, 1))
    return lower, upper


def standards_met(counts: Counts) -> dict[str, Bool[Array, "*batch"]]:
    """Whether the decisions pass each of the PFairDP paper's standards.

    Args:
        counts: Rows by group, label and decision, from `confusion`. Leading axes are kept.

    Returns:
        By name: "lenient" for a parity gap up to 0.1, "strict" for one up to 0.05, and
        "four_fifths" for a disparate impact from 0.8. An undefined gap passes none.

    Example:
        >>> counts = np.array([[[50, 10], [10, 30]], [[30, 10], [10, 50]]])
        >>> print(fairness.standards_met(counts)["four_fifths"])
        False
    """
    return {name: gap(counts, m) <= limit + 1e-6 for name, (m, limit) in STANDARDS.items()}


def _least_ratio(top: Array, top_low: Array, bottom: Array, bottom_high: Array) -> Array:
    """The lower confidence limit of top / bottom."""
    a, c = bottom_high * (2 * bottom - bottom_high), top_low * (2 * top - top_low)
    product = top * bottom
    return jnp.where(c > 0, c / (product + jnp.sqrt(jnp.maximum(product**2 - a * c, 0))), 0.0)
