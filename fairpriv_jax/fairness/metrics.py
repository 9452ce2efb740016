"""Accuracy and parity, from counts of decisions."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

_Z = 1.96


def count_cells(
    cells: Int[Array, " rows"] | Bool[Array, " rows"],
    labels: Int[Array, " rows"],
    groups: Int[Array, " rows"],
    *,
    cell_count: int,
    group_count: int,
) -> Float[Array, "groups 2 cells"]:
    """Counts rows by group, label and cell. Each row falls in exactly one place."""
    counts = jnp.zeros((group_count, 2, cell_count), jnp.int32)
    return counts.at[groups, labels, cells.astype(jnp.int32)].add(1).astype(jnp.float32)


def confusion(
    decisions: Bool[Array, " rows"],
    labels: Int[Array, " rows"],
    groups: Int[Array, " rows"],
    *,
    group_count: int,
) -> Float[Array, "groups 2 2"]:
    """Counts rows by group, label and decision."""
    return count_cells(decisions, labels, groups, cell_count=2, group_count=group_count)


def accuracy(counts: Float[Array, "*batch groups 2 2"]) -> Float[Array, "*batch"]:
    return (counts[..., 0, 0] + counts[..., 1, 1]).sum(-1) / counts.sum((-3, -2, -1))


def positive_rates(counts: Float[Array, "*batch groups 2 2"]) -> Float[Array, "*batch groups"]:
    """Each group's share of positive decisions; NaN for a group with no rows."""
    return jnp.divide(counts[..., 1].sum(-1), counts.sum((-2, -1)))


def parity_gap(counts: Float[Array, "*batch groups 2 2"]) -> Float[Array, "*batch"]:
    """The highest group's positive rate minus the lowest's; NaN unless two groups have rows."""
    rates = positive_rates(counts)
    gap = jnp.nanmax(rates, -1) - jnp.nanmin(rates, -1)
    return jnp.where(jnp.isfinite(rates).sum(-1) >= 2, gap, jnp.nan)


def parity_gap_interval(counts: Float[Array, "groups 2 2"]) -> tuple[Array, Array]:
    """A 95% interval for the gap, from Newcombe's interval for each pair of groups."""
    rates, sizes = positive_rates(counts), counts.sum((-2, -1))
    # Wilson's interval for each rate.
    shrink = 1 + _Z**2 / sizes
    centre = (rates + _Z**2 / (2 * sizes)) / shrink
    half = _Z * jnp.sqrt(rates * (1 - rates) / sizes + _Z**2 / (4 * sizes**2)) / shrink
    down, up = rates - (centre - half), centre + half - rates
    differences = jnp.where(jnp.eye(len(rates), dtype=bool), jnp.nan, rates[:, None] - rates)
    lower = jnp.nanmax(differences - jnp.hypot(down[:, None], up))
    return jnp.maximum(lower, 0.0), jnp.nanmax(differences + jnp.hypot(up[:, None], down))
