"""Chernoff information from samples, by cross-fitting a density-ratio estimator."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, PRNGKeyArray

from fairpriv_jax.chernoff.readout import Estimate, read_out
from fairpriv_jax.core import Progress, host_generator, silent
from fairpriv_jax.errors import require
from fairpriv_jax.ratio import Pair, RatioEstimator, TimeScore
from fairpriv_jax.sweep import on_cpu, stack, sweep

FEWEST_ROWS = 20
_DEFAULT = TimeScore()
_HEAVY_TIES = 0.05  # the chance that two rows share a column's value
_CPU_CHUNK = 2


def chernoff_information(
    key: PRNGKeyArray, x0: ArrayLike, x1: ArrayLike, *, estimator: RatioEstimator = _DEFAULT
) -> Estimate:
    """Estimates the Chernoff information between the distributions behind two samples.

    Each sample has one row an observation, or is a vector of scalar observations.
    """
    first, second = _checked(x0, x1)
    pooled = np.concatenate([first, second])
    # Constant and repeated columns carry nothing, and the units of the others do not matter.
    kept = np.sort(np.unique(pooled, axis=1, return_index=True)[1])
    kept = kept[np.ptp(pooled[:, kept], axis=0) > 0]
    require(len(kept) > 0, "Every column is constant; there is nothing to compare.")
    pooled = pooled[:, kept] - np.median(pooled[:, kept], axis=0)
    pooled /= np.abs(pooled).mean(0)
    curves = noise_curves(key, [np.split(pooled, [len(first)])], [0.0], estimator=estimator)
    return jax.tree.map(lambda leaf: leaf[0, 0], curves)


def noise_curves(
    key: PRNGKeyArray,
    samples: Sequence[Sequence[ArrayLike]],
    noise_variances: Sequence[float],
    *,
    estimator: RatioEstimator = _DEFAULT,
    progress: Progress = silent,
) -> Estimate:
    """Chernoff information of each pair in `samples`, after Gaussian noise of each variance.

    All are lanes of one compiled sweep. The result's leaves have shape (pairs, variances).
    """
    require(len(noise_variances) > 0, "Give at least one noise variance.")
    for variance in noise_variances:
        require(0 <= variance < np.inf, f"A noise variance must be 0 or more, not {variance}.")
    checked = [_checked(*sample) for sample in samples]
    capacity = max(len(x0) + len(x1) for x0, x1 in checked)
    shuffle_key, fit_key = jax.random.split(key)
    shuffler = host_generator(shuffle_key)
    pairs = stack([_packed(shuffler, x0, x1, capacity) for x0, x1 in checked])
    grid = np.meshgrid(
        np.arange(len(samples)), np.array(noise_variances, np.float32), indexing="ij"
    )
    estimates = sweep(
        _lane,
        fit_key,
        tuple(axis.ravel() for axis in grid),
        pairs,
        estimator,
        chunk_size=_CPU_CHUNK if on_cpu() else None,
        progress=progress,
    )
    return jax.tree.map(lambda leaf: leaf.reshape(grid[0].shape), estimates)


def cross_fit(key: PRNGKeyArray, pair: Pair, estimator: RatioEstimator) -> Estimate:
    """The pure core: fits on each half of the rows, and evaluates on the other half.

    The pair's capacity must be even, and its rows in random order within each sample.
    """
    ends = jnp.cumsum(pair.sizes)
    halves = Pair(
        jnp.stack([pair.rows[0::2], pair.rows[1::2]]),
        jnp.diff(jnp.stack([(ends + 1) // 2, ends // 2]), prepend=0),
        jnp.full(2, pair.noise_variance),
    )

    def evaluate(key: PRNGKeyArray, seen: Pair, unseen: Pair) -> tuple[Array, Array]:
        fit_key, noise_key = jax.random.split(key)
        fitted = estimator.fit(fit_key, seen)
        return estimator.log_ratio(fitted, unseen.noisy_rows(noise_key)), unseen.membership()

    swapped = jax.tree.map(lambda leaf: leaf[::-1], halves)
    terms, membership = jax.vmap(evaluate)(jax.random.split(key), halves, swapped)
    return read_out(
        jnp.concatenate(terms), jnp.concatenate(membership, axis=1), tied=_has_heavy_ties(pair)
    )


def _lane(key: PRNGKeyArray, lane: tuple, pairs: Pair, estimator: RatioEstimator) -> Estimate:
    index, noise_variance = lane
    pair = jax.tree.map(lambda leaf: leaf[index], pairs)
    return cross_fit(key, replace(pair, noise_variance=noise_variance), estimator)


def _has_heavy_ties(pair: Pair) -> Bool[Array, ""]:
    real = pair.membership().sum(0)[1:]
    matches = real @ (pair.rows[1:] == pair.rows[:-1])
    tied = (matches > _HEAVY_TIES * real.sum()) & (matches < real.sum())
    return (pair.noise_variance == 0) & tied.any()


def _packed(shuffler: np.random.Generator, x0: np.ndarray, x1: np.ndarray, capacity: int) -> Pair:
    rows = np.concatenate([shuffler.permutation(x0), shuffler.permutation(x1)], dtype=np.float32)
    padding = capacity + capacity % 2 - len(rows)
    return Pair(np.pad(rows, ((0, padding), (0, 0))), np.array([len(x0), len(x1)]))  # type: ignore[arg-type]


def _checked(x0: ArrayLike, x1: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    samples = []
    for name, given in ("x0", x0), ("x1", x1):
        x = np.asarray(given, np.float64)
        require(x.ndim in (1, 2), f"{name} must have shape (rows, columns), not {x.shape}.")
        require(len(x) >= FEWEST_ROWS, f"{name} has {len(x)} rows; give at least {FEWEST_ROWS}.")
        require(np.isfinite(x).all(), f"{name} holds NaN or infinity; drop or fill those rows.")
        samples.append(x.reshape(len(x), -1))
    first, second = samples
    require(
        first.shape[1] == second.shape[1],
        f"x0 has {first.shape[1]} columns and x1 has {second.shape[1]}; they must match.",
    )
    return first, second
