"""Audits the whole pipeline: plants rows in made-up tables, and looks for them in the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import host_generator, pytree
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Evidence, GroupThresholds, Limit, Thresholds
from fairpriv_jax.model import Categorical, Coded, Column, Layout, Model, Numeric, Values
from fairpriv_jax.pipeline.budget import Budget, Stages
from fairpriv_jax.pipeline.kinds import Tally
from fairpriv_jax.pipeline.release import Plan, find_room, prepare, train_model
from fairpriv_jax.pipeline.rows import Declared, Rows, Undeclared
from fairpriv_jax.privacy import epsilon_lower_bound

_Probe = tuple[np.ndarray, np.ndarray]  # each canary's score, and whether it was included

_SCORED_CANARIES, _ORDINARY_ROWS = 40_000, 200_000
_CANARIES, _SMALL_TABLE = 64, 4000
_COUNTED_CANARIES = 2000
_LIMIT = Limit(0.05)
# The worst case: so slow that no canary is ever fitted, and each pulls at full strength.
_SETTINGS = {"pace": 1e-5, "epochs": 6.0}


def audit(
    key: PRNGKeyArray, *, epsilon: float = 1.0, delta: float = 1e-7, parts: Sequence[str] = ()
) -> dict[str, float]:
    """Measures how well canary rows, each included on a coin toss, can be told from the model.

    Args:
        key: For the coins and the noise.
        epsilon: What the models are trained to.
        delta: Their δ.
        parts: Some of scores, bounds, categories, groups, kinds, people and fairness, or all.

    Returns:
        For each part, the ε that the canaries show it to exceed, with 95% confidence. A figure
        above `epsilon` reveals a fault. A lower one is no proof that there is none.

    Example:
        >>> pipeline.audit(jax.random.key(0), parts=["kinds"])["kinds"] <= 1
        True
    """
    require(set(parts) <= _PARTS.keys(), f"parts must be among {list(_PARTS)}, not {parts}.")
    budget = Budget(epsilon, delta, float(_LIMIT.max_gap), _LIMIT.metric)
    plan = Plan(budget, Stages(_LIMIT, (), GroupThresholds(_LIMIT)), settings=_SETTINGS)
    found = {}
    for index, (name, probe) in enumerate(_PARTS.items()):
        if name in parts or not parts:
            coin_key, noise_key = jax.random.split(jax.random.fold_in(key, index))
            scores, included = probe(host_generator(coin_key), noise_key, plan)
            found[name] = epsilon_lower_bound(scores, included, delta=delta)
    return found


@dataclass(frozen=True)
class _MadeUp:
    """A `PrivateTable` whose undeclared columns hold fractions."""

    declared: Declared
    layout: Layout
    rows: Rows

    @classmethod
    def of(
        cls,
        generator: np.random.Generator,
        columns: Sequence[Column | Undeclared],
        values: dict[str, Any],
        **facts: Any,
    ) -> "_MadeUp":
        first = next(iter(values.values()))
        labels, groups = generator.integers(0, 2, (2, len(getattr(first, "codes", first))))
        rows = Rows(values, facts.get("labels", labels), facts.get("groups", groups))
        declared = Declared("label", (0, 1), "group", ("a", "b"), tuple(columns), ".")
        layout = Layout("label", (0, 1), "group", ("a", "b"), ())
        if names := facts.get("group_names"):
            declared, layout = (
                replace(declared, group_names=None),
                replace(layout, group_names=names),
            )
        return cls(declared, layout, rows)

    def spellings(self, rows: np.ndarray) -> list[dict]:
        return [{str(label): (self.rows.labels[rows] == label).sum()} for label in (0, 1)]

    def tally(self, name: str, rows: np.ndarray) -> np.ndarray:
        return np.array(Tally(np.isfinite(self.rows.values[name][rows]).sum(), *[0] * 7))

    def mark_support(self, columns: Sequence[Column], rows: np.ndarray) -> None:
        return None

    def values(self, columns: Sequence[Column], rows: np.ndarray) -> Values:
        return {column.name: self.rows.values[column.name][rows] for column in columns}

    def trained(self, key: PRNGKeyArray, plan: Plan) -> Model:
        return train_model(key, self, np.arange(len(self.rows)), plan, seeded=True)[0]


def _planted(
    generator: np.random.Generator, canaries: int, others: int
) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    """Each row's index among names, of which ordinary rows have the last, and who is included."""
    included = generator.random(canaries) < 0.5
    names = tuple(f"{index:06}" for index in range(canaries + 1))
    return np.append(np.flatnonzero(included), np.full(others, canaries)), names, included


def _scores(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary is a positive row, alone in a category that the schema lists."""
    codes, names, included = _planted(generator, _SCORED_CANARIES, _ORDINARY_ROWS)
    labels = np.where(codes < _SCORED_CANARIES, 1, generator.integers(0, 2, len(codes)))
    columns, values = [Categorical("name", names)], {"name": Coded(codes, names)}
    model = _MadeUp.of(generator, columns, values, labels=labels).trained(key, plan)
    return model.scorer.logits(np.arange(_SCORED_CANARIES, dtype=np.float32)[:, None]), included


def _bounds(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary has a huge value in a column of its own."""
    codes, names, included = _planted(generator, _CANARIES, _SMALL_TABLE)
    values = {name: np.where(codes == index, 1e9, 1.5) for index, name in enumerate(names[:-1])}
    model = _MadeUp.of(generator, list(map(Numeric, values)), values).trained(key, plan)
    largest = {column.name: max(getattr(column, "knots", ())) for column in model.layout.columns}
    return np.array([largest.get(name, 0.0) for name in values]), included


def _categories(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary has a category that no schema lists."""
    codes, names, included = _planted(generator, _CANARIES, _SMALL_TABLE)
    table = _MadeUp.of(generator, [Categorical("name")], {"name": Coded(codes, names)})
    text = table.trained(key, plan).to_json()
    return np.array([f'"{name}"' in text for name in names[:-1]]), included


def _groups(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary is alone in a group."""
    codes, names, included = _planted(generator, _CANARIES, _SMALL_TABLE)
    values = {"x": generator.random(len(codes))}
    table = _MadeUp.of(generator, [Numeric("x")], values, groups=codes, group_names=names)
    text = table.trained(key, plan).to_json()
    return np.array([f'"{name}"' in text for name in names[:-1]]), included


def _kinds(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary fills the only cell of a column.

    The probe reads the kinds as they are found, though a model drops such a column again.
    """
    codes, names, included = _planted(generator, _CANARIES, _SMALL_TABLE)
    values = {name: np.where(codes == index, 1.5, np.nan) for index, name in enumerate(names[:-1])}
    table = _MadeUp.of(generator, list(map(Undeclared, values)), values)
    found = find_room(key, table, np.arange(len(codes)), plan).layout.columns
    return np.isin(list(values), [column.name for column in found]), included


def _people(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary has a run of its own, whose sample rate shows the count that it used."""
    included, counts = generator.random(_CANARIES) < 0.5, []
    plan = replace(plan, settings={"batch_size": 200, "epochs": 0.05})  # one step
    values = {"x": np.zeros(_SMALL_TABLE + 1)}
    table = _MadeUp.of(generator, [Numeric("x", (0.0, 1.0))], values)
    for own_key, extra in zip(jax.random.split(key, _CANARIES), included, strict=True):
        ledger = prepare(own_key, table, np.arange(_SMALL_TABLE + extra), plan).ledger
        counts.append(200 / ledger.charges[-1].sample_rate)
    return np.array(counts), included


@pytree
class _PublishedCounts:
    """The worst stage: its thresholds are each group's count."""

    reads_rows = False

    def fit(self, evidence: Evidence) -> Thresholds:
        counts, _ = evidence.count(lambda rows: (rows.groups,), (evidence.group_count,))
        return Thresholds(counts, jnp.ones(evidence.group_count, bool))


def _fairness(generator: np.random.Generator, key: PRNGKeyArray, plan: Plan) -> _Probe:
    """Each canary is alone in a declared group, which a stage counts."""
    codes, names, included = _planted(generator, _COUNTED_CANARIES, _SMALL_TABLE)
    values = {"x": generator.random(len(codes))}
    table = _MadeUp.of(generator, [Numeric("x")], values, groups=codes, group_names=names)
    table = replace(table, declared=replace(table.declared, group_names=names))
    model = table.trained(key, replace(plan, stages=Stages(_LIMIT, (), _PublishedCounts())))
    return -model.decider.margins(np.zeros(len(included)), np.arange(len(included))), included


_PARTS: dict[str, Callable[[np.random.Generator, PRNGKeyArray, Plan], _Probe]] = {
    "scores": _scores,
    "bounds": _bounds,
    "categories": _categories,
    "groups": _groups,
    "kinds": _kinds,
    "people": _people,
    "fairness": _fairness,
}
