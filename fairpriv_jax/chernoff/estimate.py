"""The front doors: Chernoff information from samples, or from log ratios computed elsewhere."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Unpack

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import PRNGKeyArray, PyTree

from fairpriv_jax.chernoff.cross_checks import reviewed
from fairpriv_jax.chernoff.folds import Recipe, cross_fit
from fairpriv_jax.chernoff.readout import Scores, pooled_read_out
from fairpriv_jax.chernoff.status import Estimate
from fairpriv_jax.core import host_generator
from fairpriv_jax.errors import require
from fairpriv_jax.padding import capacity, padded
from fairpriv_jax.progress import Progress, silent
from fairpriv_jax.ratio import Pair, RatioEstimator
from fairpriv_jax.sweeps import SweepOptions, map_lanes, stack

FEWEST_ROWS = 20
Samples = Sequence[Sequence[ArrayLike]]
_ROWS = 1024, 8192  # padding is next to free up to these, since the fit's steps cost more
_DEFAULT = Recipe()
_read_out = jax.jit(pooled_read_out)


def chernoff_information(
    key: PRNGKeyArray,
    x0: ArrayLike,
    x1: ArrayLike,
    *,
    estimator: RatioEstimator | Recipe = _DEFAULT,
) -> Estimate:
    """Estimates the Chernoff information between the distributions behind two samples.

    Args:
        key: A JAX random key.
        x0: At least 20 independent observations, as (rows, columns) or a vector.
        x1: The other sample, with the same columns.
        estimator: A density-ratio estimator, or a `Recipe`.

    Returns:
        The estimate in nats, with its 95% confidence interval.

    Example:
        >>> z0, z1 = np.random.default_rng(0).normal(size=(2, 5000, 2))
        >>> found = chernoff.chernoff_information(jax.random.key(0), z0, z1 + 2)  # doctest: +SKIP
        >>> print(f"{found.value:.1f}")  # doctest: +SKIP
        1.0
    """
    first, second = _checked(x0, x1)
    pooled = _distinct_columns(np.concatenate([first, second]))
    if getattr(_as_recipe(estimator).estimator, "precondition", True):
        # Units do not matter, and this keeps their offsets from using up float32.
        pooled -= np.median(pooled, axis=0)
        pooled /= np.abs(pooled).mean(0)
    curves = noise_curves(key, [np.split(pooled, [len(first)])], [0.0], estimator=estimator)
    return jax.tree.map(lambda leaf: leaf[0, 0], curves)


def noise_curves(
    key: PRNGKeyArray,
    samples: Samples,
    noise_variances: Sequence[float],
    *,
    estimator: RatioEstimator | Recipe = _DEFAULT,
    progress: Progress = silent,
    **options: Unpack[SweepOptions],
) -> Estimate:
    """Estimates the Chernoff information of several pairs, at several levels of Gaussian noise.

    All are runs of one compiled sweep.

    Args:
        key: A JAX random key.
        samples: Pairs (x0, x1), all with the same columns. Their sizes may differ.
        noise_variances: Variances of the noise added to each column, in the columns' own units.
        estimator: A density-ratio estimator, or a `Recipe`.
        progress: Called with the runs done and the runs in all.
        **options: `chunk_size`, `memory` and `checkpoint`, as for `sweep`.

    Returns:
        An estimate whose fields have shape (pairs, variances).

    Example:
        >>> z0, z1 = np.random.default_rng(0).normal(size=(2, 5000, 2))
        >>> key, samples = jax.random.key(0), [(z0, z1 + 2)]
        >>> chernoff.noise_curves(key, samples, [0, 1]).value.round(1)  # doctest: +SKIP
        array([[1. , 0.5]]...)
    """
    recipe = _as_recipe(estimator)
    fit_key, review_key = jax.random.split(key)
    curves = over_noise(
        cross_fit, fit_key, samples, noise_variances, recipe, progress=progress, **options
    )
    if recipe.cross_checked:
        checked = [_checked(*sample) for sample in samples]
        return reviewed(host_generator(review_key), curves, checked, noise_variances)
    return curves


def from_log_ratios(at_x0: ArrayLike, at_x1: ArrayLike) -> Estimate:
    """Reads Chernoff information from log density ratios that were computed elsewhere.

    Args:
        at_x0: log p1/p0 at rows of the first sample that the fit has not seen.
        at_x1: The same, at rows of the second.

    Returns:
        The estimate in nats, with its 95% confidence interval.

    Example:
        >>> z0, z1 = np.random.default_rng(0).normal(size=(2, 5000))
        >>> found = chernoff.from_log_ratios(2 * z0 - 2, 2 * z1 + 2)  # doctest: +SKIP
        >>> print(f"{found.value:.1f}")  # doctest: +SKIP
        0.5
    """
    first, second = _checked(*(np.clip(np.asarray(f, float), -1e3, 1e3) for f in (at_x0, at_x1)))
    terms = np.concatenate([first, second], dtype=np.float32)
    membership = np.repeat(np.eye(2, dtype=np.float32), [len(first), len(second)], axis=1)
    return jax.device_get(_read_out(Scores(terms, terms, membership)))  # type: ignore[arg-type]


def over_noise(
    function: Callable[[PRNGKeyArray, Pair, Recipe], PyTree],
    key: PRNGKeyArray,
    samples: Samples,
    noise_variances: Sequence[float],
    recipe: Recipe,
    *,
    progress: Progress = silent,
    **options: Unpack[SweepOptions],
) -> PyTree:
    """Sweeps `function` over every pair and noise variance, which are the two leading axes."""
    require(len(noise_variances) > 0, "Give at least one noise variance.")
    for variance in noise_variances:
        require(0 <= variance < 1e30, f"A noise variance must be 0 or more, not {variance}.")
    checked = [_checked(*sample) for sample in samples]
    require(len({x0.shape[1] for x0, _ in checked}) == 1, "Give pairs, all with one column count.")
    rows = capacity(max(len(x0) + len(x1) for x0, x1 in checked), *_ROWS)
    shuffle_key, fit_key = jax.random.split(key)
    shuffler = host_generator(shuffle_key)
    pairs = stack([_packed(shuffler, x0, x1, rows) for x0, x1 in checked])
    grid = np.meshgrid(
        np.arange(len(samples)), np.array(noise_variances, np.float32), indexing="ij"
    )
    runs = map_lanes(
        _run_of(function),
        fit_key,
        tuple(axis.ravel() for axis in grid),
        pairs,
        recipe,
        progress=progress,
        **options,
    )
    return jax.tree.map(lambda leaf: leaf.reshape(grid[0].shape + leaf.shape[1:]), runs)


@cache
def _run_of(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(key: PRNGKeyArray, place: tuple, pairs: Pair, recipe: Recipe) -> PyTree:
        index, noise_variance = place
        pair = jax.tree.map(lambda leaf: leaf[index], pairs)
        return function(key, replace(pair, noise_variance=noise_variance), recipe)

    return run


def _as_recipe(given: Any) -> Recipe:
    recipe = given if hasattr(given, "read_out") else Recipe(given)
    require(
        hasattr(recipe.estimator, "fit") and hasattr(recipe.estimator, "log_ratio"),
        f"{recipe.estimator!r:.60} is no density-ratio estimator, as it lacks fit or log_ratio. "
        "Give one such as ratio.GaussianFit().",
    )
    return recipe


def _distinct_columns(x: np.ndarray) -> np.ndarray:
    """Drops columns that earlier ones determine, and keeps the rest of one that they nearly do.

    The map is invertible, and float32 could not hold so small a rest beside the whole.
    """
    kept, basis = [], np.empty((len(x), 0))
    for column in x.T[np.ptp(x, axis=0) > 0]:
        centred = column - column.mean()
        rest = centred - basis @ (basis.T @ centred)
        share = np.linalg.norm(rest) / np.linalg.norm(centred)
        if share > 1e-6:
            kept.append(column if share > 0.02 else rest)
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
    require(kept, "Every column is constant; there is nothing to compare.")
    return np.column_stack(kept)


def _packed(shuffler: np.random.Generator, x0: np.ndarray, x1: np.ndarray, length: int) -> Pair:
    rows = np.concatenate([shuffler.permutation(x0), shuffler.permutation(x1)], dtype=np.float32)
    return Pair(padded(rows, length, 0), np.array([len(x0), len(x1)]))  # type: ignore[arg-type]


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
