"""Dominance, hypervolume and box decomposition. Every objective is minimised."""

import numpy as np
from numpy.typing import ArrayLike

from fairpriv_jax.errors import require


def is_non_dominated(outcomes: ArrayLike) -> np.ndarray:
    """Finds the Pareto front. Every objective is minimised.

    Args:
        outcomes: An array of (rows, objectives).

    Returns:
        A mask of the finite rows that no other row dominates.

    Example:
        >>> pareto.is_non_dominated([(1, 2), (2, 1), (2, 2)])
        array([ True,  True, False])
    """
    points = np.asarray(outcomes, np.float64)
    marked = np.asarray(np.isfinite(points).all(1))
    # Only a row that is still marked needs to strike out the rows that it beats.
    for index in np.lexsort(points.T):
        if marked[index]:
            marked &= (points < points[index]).any(1) | (points == points[index]).all(1)
    return marked


def hypervolume(outcomes: ArrayLike, reference: ArrayLike) -> float:
    """The exact hypervolume indicator. Every objective is minimised.

    Args:
        outcomes: An array of (rows, objectives). Rows that are not finite count for nothing.
        reference: The reference point, with an upper limit for each objective.

    Returns:
        The volume that the outcomes dominate, up to the reference point.

    Example:
        >>> pareto.hypervolume([(1, 2), (2, 1)], reference=(3, 3))
        3.0
    """
    lower, upper = improvement_boxes(outcomes, reference)
    # What a box leaves of its column along the first objective is dominated.
    depth = np.asarray(reference)[0] - upper[:, 0]
    return float(depth[depth > 0] @ (upper - lower)[depth > 0, 1:].prod(1))


def improvement_boxes(outcomes: ArrayLike, reference: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper corners of disjoint boxes that fill the region no outcome dominates.

    There is one box for each local upper bound of the front (Lacour, Klamroth and Fonseca, 2017).
    """
    points, limit = np.asarray(outcomes, np.float64), np.asarray(reference, np.float64)
    require(
        points.ndim == 2 and limit.shape == points.shape[1:],
        f"Outcomes of shape {points.shape} do not match a reference of shape {limit.shape}.",
    )
    require(not np.isnan(limit).any(), "The reference must not be NaN.")
    points = points[(points < limit).all(1)]
    points = np.unique(points[is_non_dominated(points)], axis=0)
    count, m = points.shape
    # Ranks break ties, which the construction cannot have. Rank 0 is −∞, the last the reference.
    ranks = points.argsort(0, kind="stable").argsort(0) + 1
    values = np.vstack([np.full(m, -np.inf), np.sort(points, axis=0), limit])
    axes = np.arange(m)
    # definers[b, j] is the point that sets bound b's coordinate j.
    definers = (count + 1) * np.eye(m, dtype=int)[None]
    for point in ranks:
        cut = (point < definers[:, axes, axes]).all(1)
        parts = [definers[~cut]]
        for j in axes:
            others = np.delete(definers[cut][:, :, j], j, axis=1)
            moved = definers[cut][point[j] > others.max(1, initial=0)]
            moved[:, j] = point
            parts.append(moved)
        definers = np.concatenate(parts)
    lower = values[np.triu(definers, 1).max(1), axes]
    upper = values[definers[:, axes, axes], axes]
    solid = (upper > lower).all(1)
    return lower[solid], upper[solid]
