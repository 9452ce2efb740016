"""A model as its file holds it. It predicts in NumPy, since importing JAX would take longer."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.pipeline.encoding import cell_count, places_in, stage_columns
from fairpriv_jax.pipeline.rows import Categorical, Column, Layout, Numeric, Values

FORMAT = "fairpriv-model"
VERSION = 2
_CHUNK = 65_536  # rows scored at once

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    stage: str
    status: Literal["public", "charged", "not covered"]
    detail: str


@dataclass(frozen=True)
class Statement:
    """`epsilon` is None when a stage read rows without noise, since no ε then holds."""

    epsilon: float | None
    delta: float
    terms: tuple[str, ...]
    stages: tuple[Entry, ...]


@dataclass(frozen=True)
class Released:
    """The file's keys. `remappings` and `thresholds` hold the fields of those stages' results."""

    statement: Statement
    layout: Layout
    group_blind: bool
    remappings: list[Arrays]
    scores: list[np.ndarray]
    intercept: np.ndarray
    thresholds: Arrays

    def decide(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """True where a row gets the positive label."""
        return self.margins(values, groups) > 0

    def margins(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """How far each row's logit lies above its threshold."""

        def logits(start: int) -> np.ndarray:
            rows = slice(start, start + _CHUNK)
            return self._logits({name: v[rows] for name, v in values.items()}, groups[rows])

        with ThreadPoolExecutor() as pool:
            parts = list(pool.map(logits, range(0, len(groups) or 1, _CHUNK)))
        return np.concatenate(parts) - self.thresholds["logits"][groups]

    def _logits(self, values: Values, groups: np.ndarray) -> np.ndarray:
        columns, total = self.layout.columns, np.full(len(groups), self.intercept)
        staged = {index: order for order, index in enumerate(stage_columns(columns))}
        for index, (column, scores) in enumerate(zip(columns, self.scores, strict=True)):
            places = places_in(column, values[column.name])
            for remapping in self.remappings if index in staged else ():
                knots, targets = (remapping[part][staged[index]] for part in ("knots", "targets"))
                for group, own in enumerate(targets):
                    places[groups == group] = np.interp(places[groups == group], knots, own)
            places = np.fmin(np.maximum(places, 0), len(scores) - 1)  # NaN goes to the last cell
            cells = places.astype(np.intp)
            total += scores[cells]
            if index in staged:
                total += (places - np.floor(places)) * np.diff(scores, append=scores[-1])[cells]
        return total

    def to_json(self) -> str:
        content = {"format": FORMAT, "version": VERSION, **asdict(self)}
        return json.dumps(content, indent=1, allow_nan=False, default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Released":
        try:
            content = json.loads(text)
            require(content["format"] == FORMAT, "The file is not a fairpriv model.")
            require(
                content["version"] in (1, VERSION),
                f"The model has format version {content['version']}; upgrade fairpriv to open it.",
            )
            return _parsed(_from_version_1(content) if content["version"] == 1 else content)
        except InputError:
            raise
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The model file is damaged: {error!r}.") from error


def _parsed(content: dict[str, Any]) -> Released:
    facts, statement, cuts = content["layout"], content["statement"], content["thresholds"]
    layout = Layout(
        facts["label"],
        tuple(facts["label_values"]),
        facts["group"] if isinstance(facts["group"], str) else tuple(facts["group"]),
        tuple(facts["group_names"]),
        tuple(map(_parsed_column, facts["columns"])),
        facts.get("decimal"),
    )
    remappings = [{k: _floats(r[k]) for k in ("knots", "targets")} for r in content["remappings"]]
    thresholds = {
        "logits": _floats(cuts["logits"]),
        "supported": np.array(cuts["supported"]),
        "feasible": cuts["feasible"],
    }
    columns, groups = len(stage_columns(layout.columns)), len(layout.group_names)
    require(
        list(map(len, content["scores"])) == list(map(cell_count, layout.columns))
        and thresholds["logits"].shape == (groups,)
        and all(r["targets"].shape == (columns, groups, r["knots"].shape[1]) for r in remappings),
        "The model file is damaged: its numbers do not match its columns and groups.",
    )
    stages = tuple(Entry(**entry) for entry in statement["stages"])
    return Released(
        Statement(statement["epsilon"], statement["delta"], tuple(statement["terms"]), stages),
        layout,
        content["group_blind"],
        remappings,
        list(map(_floats, content["scores"])),
        _floats(content["intercept"]),
        thresholds,
    )


def _parsed_column(entry: dict[str, Any]) -> Column:
    if "knots" in entry:
        return Numeric(entry["name"], tuple(entry["knots"]))
    return Categorical(entry["name"], tuple(entry["categories"]))


def _floats(numbers: Any) -> np.ndarray:
    array = np.array(numbers, np.float32)
    require(np.isfinite(array).all(), "The model file is damaged: a number is missing.")
    return array


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one list of weights, with a trend for each numeric column."""
    layer, scores = content["params"]["Dense_0"], []
    weights = np.array(layer["kernel"], float)[:, 0]
    for column in content["layout"]["columns"]:
        if "knots" in column:
            count = len(column["knots"])
            at_knots, (trend, missing), weights = np.split(weights, [count, count + 2])
            curve = at_knots + trend * np.linspace(-1, 1, count) if count > 1 else [0.0]
            scores.append([*curve, missing])
        else:
            own, weights = np.split(weights, [len(column["categories"]) + 1])
            scores.append(list(own))
    return content | {
        "group_blind": False,
        "remappings": [],
        "scores": scores,
        "intercept": layer["bias"][0],
        "thresholds": content["thresholds"] | {"feasible": True},
    }
