"""`sweep`: a pure function over a grid of settings and seeds, as a table."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias, Unpack

import jax
import joblib
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray, PyTree

from fairpriv_jax.bars import progress_display
from fairpriv_jax.errors import require
from fairpriv_jax.progress import Progress
from fairpriv_jax.sweeps.runs import SweepOptions, map_lanes

Grid: TypeAlias = Mapping[str, Any] | Sequence[Mapping[str, Any]] | pd.DataFrame


def sweep(
    function: Callable[..., PyTree],
    key: PRNGKeyArray,
    grid: Grid,
    *shared: PyTree,
    seeds: int = 1,
    static: Iterable[str] = (),
    cost: Callable[..., float] | None = None,
    progress: Progress | None = None,
    **options: Unpack[SweepOptions],
) -> pd.DataFrame:
    """Runs a pure function over a grid of settings and seeds, on every core, device and host.

    Args:
        function: Called as `function(run_key, *shared, **settings)`.
        key: A run's key follows from this and its row alone.
        grid: Lists by name, which are crossed; or the combinations, as dicts or a DataFrame.
            Numbers are traced, so they share one compilation.
        *shared: Arguments that are the same for all runs.
        seeds: The runs of each combination.
        static: Settings that get a compilation for each value, as those that are not numbers do.
        cost: A run's relative time, as `cost(**settings)`.
        progress: Called with the runs done and in all, in place of the bar on standard error.
        **options: See `sweeps.SweepOptions`.

    Returns:
        A row for each run: its settings, its seed, and a column for each leaf of its output.

    Example:
        >>> def area(key, *, width, height):
        ...     return {"area": width * height}
        >>> fairpriv_jax.sweep(area, jax.random.key(0), {"width": [1, 2], "height": [10]})
           width  height  seed  area
        0      1      10     0    10
        1      2      10     0    20
    """
    require(seeds >= 1, f"seeds must be at least 1, not {seeds}.")
    rows = [row for row in _combinations(grid) for _ in range(seeds)]
    require(rows, "The grid is empty.")
    names = list(rows[0])
    require(all(row.keys() == set(names) for row in rows), f"Every row must have exactly {names}.")
    require("seed" not in names, "Give seeds=N, and not a setting named seed.")
    static = [static] if isinstance(static, str) else list(static)
    require(set(static) <= set(names), f"static must name some of {names}, not {static!r}.")
    fixed = [n for n in names if n in static or not all(_is_number(row[n]) for row in rows)]
    programs: dict[tuple, list[int]] = {}
    for index, row in enumerate(rows):
        programs.setdefault(tuple(_identity(row[name]) for name in fixed), []).append(index)

    parts, finished = [], 0
    with progress_display() as stages:
        report = progress or stages("Sweeping")
        for identities, members in programs.items():
            constants = {name: rows[members[0]][name] for name in fixed}
            traced = {n: _traced(n, [rows[i][n] for i in members]) for n in names if n not in fixed}
            outputs = map_lanes(
                _Run((_identity(function), *fixed, *identities), function, constants),
                key,
                (np.array(members), traced),
                key,
                *shared,
                costs=cost and [cost(**rows[i]) for i in members],
                progress=lambda done, _, before=finished: report(before + done, len(rows)),  # type: ignore[misc]
                **options,
            )
            parts.append(pd.DataFrame(_columns(outputs), index=members))
            finished += len(members)
    table = pd.DataFrame(rows).assign(seed=np.arange(len(rows)) % seeds)
    outputs = pd.concat(parts)
    return pd.merge(
        table, outputs, left_index=True, right_index=True, how="left", suffixes=("", "_output")
    )


@dataclass(frozen=True)
class _Run:
    """Equal ones share a compilation."""

    identity: tuple
    function: Callable[..., PyTree] = field(compare=False)
    constants: dict[str, Any] = field(compare=False)

    def __call__(self, _: PRNGKeyArray, run: tuple, key: PRNGKeyArray, *shared: PyTree) -> PyTree:
        row, traced = run  # the key follows the row of the whole table, whatever is static
        return self.function(jax.random.fold_in(key, row), *shared, **traced, **self.constants)


def _combinations(grid: Grid) -> list[Mapping[str, Any]]:
    if isinstance(grid, pd.DataFrame):
        return grid.to_dict("records")
    if not isinstance(grid, Mapping):
        return list(grid)
    axes = [
        (v.tolist() if hasattr(v, "tolist") else v) if pd.api.types.is_list_like(v) else [v]
        for v in grid.values()
    ]
    return [dict(zip(grid, point, strict=True)) for point in itertools.product(*axes)]


def _is_number(value: Any) -> bool:
    value = value.item() if getattr(value, "shape", None) == () else value
    return isinstance(value, Real) and not isinstance(value, bool)


def _traced(name: str, values: list) -> np.ndarray:
    array = np.array(values)
    fits = array.dtype.kind == "f" or (
        array.dtype.kind != "O"
        and (array.astype(jax.dtypes.canonicalize_dtype(array.dtype)) == array).all()
    )
    require(
        fits, f"Setting {name!r} is too large for JAX's integers; give floats, or make it static."
    )
    return array


def _identity(value: object) -> tuple:
    """Equal only for values that would compile alike, which 1, 1.0 and True would not."""
    try:
        hash(value)
    except TypeError:  # it may change later, so by its contents
        return type(value), joblib.hash(value)
    return type(value), value, repr(value)


def _columns(outputs: PyTree) -> dict[str, Any]:
    """One for each leaf, named by its path. A cell holds an array where the leaf is one."""
    return {
        jax.tree_util.keystr(path, simple=True, separator=".") or "value": (
            leaf if leaf.ndim == 1 else list(leaf)
        )
        for path, leaf in jax.tree.leaves_with_path(outputs)
    }
