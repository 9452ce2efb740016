"""Audits the whole pipeline: plants rows in made-up tables, and looks for them in the model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import host_generator
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import GroupThresholds, Limit
from fairpriv_jax.pipeline.model import Model
from fairpriv_jax.pipeline.plan import default_settings
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.rows import Categorical, Coded, Column, Layout, Numeric, Rows, Values
from fairpriv_jax.pipeline.training import train_model
from fairpriv_jax.privacy import epsilon_lower_bound

_Train = Callable[[tuple[Column, ...], Values, np.ndarray], Model]
_Probe = tuple[np.ndarray, np.ndarray]  # each canary's score, and whether it was included

PARTS = "scores", "bounds", "categories"
_SCORED_CANARIES, _ORDINARY_ROWS = 40_000, 200_000
_EXTREME_CANARIES, _SMALL_TABLE = 64, 4000


def audit(
    key: PRNGKeyArray,
    *,
    epsilon: float = 1.0,
    delta: float = 1e-7,
    recipe: Recipe | None = None,
    parts: Sequence[str] = PARTS,
) -> dict[str, float]:
    """For each part of a model, the ε that canaries show it to exceed, with 95% confidence.

    A figure above `epsilon` reveals a fault. A lower one is no proof that there is none.
    """
    limit = Limit(0.05)
    stages = recipe or Recipe(limit, (), GroupThresholds(limit))
    coin_key, *training_keys = jax.random.split(key, 3)
    generator = host_generator(coin_key)

    def train(columns: tuple[Column, ...], values: Values, labels: np.ndarray) -> Model:
        rows = Rows(values, labels, generator.integers(0, 2, len(labels)))
        layout = Layout("label", (0, 1), "group", ("a", "b"), columns)
        # The worst case: so slow that no canary is ever fitted, and each pulls at full strength.
        settings = replace(default_settings(epsilon, rows=len(rows)), pace=1e-5, epochs=6.0)
        return train_model(
            training_keys.pop(), layout, rows, settings, stages, delta=delta, seeded=True
        )

    require(set(parts) <= set(PARTS), f"parts must be among {PARTS}, not {parts}.")
    probes = {"scores": _own_categories(generator, train)} if "scores" in parts else {}
    probes |= _extremes(generator, train) if set(parts) - {"scores"} else {}
    return {part: epsilon_lower_bound(*probes[part], delta=delta) for part in parts}


def _own_categories(generator: np.random.Generator, train: _Train) -> _Probe:
    """Each canary is a positive row, alone in a category that the schema lists."""
    included = generator.random(_SCORED_CANARIES) < 0.5
    names = tuple(f"{index:06}" for index in range(_SCORED_CANARIES + 1))
    codes = np.append(np.flatnonzero(included), np.full(_ORDINARY_ROWS, _SCORED_CANARIES))
    labels = np.where(codes < _SCORED_CANARIES, 1, generator.integers(0, 2, len(codes)))
    model = train((Categorical("name", names),), {"name": Coded(codes, names)}, labels)
    return np.asarray(model.classifier.table[:_SCORED_CANARIES]), included


def _extremes(generator: np.random.Generator, train: _Train) -> dict[str, _Probe]:
    """Each canary has a huge value in a column of its own, and a name that no schema lists."""
    included = generator.random(_EXTREME_CANARIES) < 0.5
    names = tuple(f"{index:02}" for index in range(_EXTREME_CANARIES + 1))
    codes = np.append(np.flatnonzero(included), np.full(_SMALL_TABLE, _EXTREME_CANARIES))
    numbers = {name: np.where(codes == index, 1e9, 1.5) for index, name in enumerate(names[:-1])}
    columns: tuple[Column, ...] = (*map(Numeric, numbers), Categorical("name"))
    values: Values = {**numbers, "name": Coded(codes, names)}
    found = train(columns, values, generator.integers(0, 2, len(codes))).layout.columns
    largest = [max(c.knots or (0.0,)) for c in found if isinstance(c, Numeric)]
    named = [name for c in found if isinstance(c, Categorical) for name in c.categories or ()]
    return {
        "bounds": (np.array(largest), included),
        "categories": (np.isin(names[:-1], named), included),
    }
