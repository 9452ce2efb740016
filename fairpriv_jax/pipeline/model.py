"""The model that a user releases: how it predicts, and its file format."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import jax
import numpy as np

from fairpriv_jax.core import compiled_if_possible
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.fairness import Remapping, Thresholds
from fairpriv_jax.pipeline.classifier import Classifier, Structure
from fairpriv_jax.pipeline.encoding import encode
from fairpriv_jax.pipeline.rows import Categorical, Column, Layout, Numeric, Values

FORMAT = "fairpriv-model"
VERSION = 2
_CHUNK = 65_536  # rows encoded at once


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
class Model:
    """Public facts and the outputs of private mechanisms, and nothing else."""

    layout: Layout
    classifier: Classifier
    statement: Statement
    group_blind: bool

    def decide(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """True where a row gets the positive label."""
        return self._in_chunks(Classifier.decide, values, groups).astype(bool)

    def logits(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """The scores that the rule then decides on."""
        return self._in_chunks(Classifier.logits, values, groups)

    def _in_chunks(self, method: Callable, values: Values, groups: np.ndarray) -> np.ndarray:
        compiled, parts = compiled_if_possible(method, self.classifier), [np.zeros(0, bool)]
        for start in range(0, len(groups), _CHUNK):
            rows = slice(start, start + _CHUNK)
            places = encode(self.layout.columns, {k: v[rows] for k, v in values.items()})
            parts.append(compiled(self.classifier, places, groups[rows]))
        return np.concatenate(parts)

    def to_json(self) -> str:
        classifier = self.classifier
        for part in *classifier.transforms, classifier.rule:
            require(
                type(part) in (Remapping, Thresholds),
                "A model with a stage of its own kind predicts in memory, but cannot be saved. "
                "Have the stage return a Remapping, Weights or Thresholds.",
            )
        starts = np.cumsum(classifier.structure.sizes)[:-1]
        content = {
            "format": FORMAT,
            "version": VERSION,
            "statement": asdict(self.statement),
            "layout": asdict(self.layout),
            "group_blind": self.group_blind,
            "remappings": [asdict(part) for part in classifier.transforms],  # type: ignore[call-overload]
            "scores": np.split(classifier.table, starts),
            "intercept": classifier.intercept,
            "thresholds": asdict(classifier.rule),  # type: ignore[call-overload]
        }
        return json.dumps(content, indent=1, allow_nan=False, default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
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


def _parsed(content: dict[str, Any]) -> Model:
    facts, statement, cuts = content["layout"], content["statement"], content["thresholds"]
    layout = Layout(
        facts["label"],
        tuple(facts["label_values"]),
        facts["group"] if isinstance(facts["group"], str) else tuple(facts["group"]),
        tuple(facts["group_names"]),
        tuple(map(_parsed_column, facts["columns"])),
        facts.get("decimal"),
    )
    structure = Structure.of(layout)
    remappings = [
        Remapping(_floats(r["knots"]), _floats(r["targets"])) for r in content["remappings"]
    ]
    rule = Thresholds(_floats(cuts["logits"]), np.array(cuts["supported"]), cuts["feasible"])  # type: ignore[arg-type]
    columns, groups = len(structure.numeric), structure.group_count
    require(
        tuple(map(len, content["scores"])) == structure.sizes
        and rule.logits.shape == (groups,)
        and all(r.targets.shape == (columns, groups, r.knots.shape[1]) for r in remappings),
        "The model file is damaged: its numbers do not match its columns and groups.",
    )
    table, intercept = _floats(np.concatenate(content["scores"])), _floats(content["intercept"])
    stages = tuple(Entry(**entry) for entry in statement["stages"])
    return Model(
        layout,
        Classifier(structure, tuple(remappings), table, intercept, rule),
        Statement(statement["epsilon"], statement["delta"], tuple(statement["terms"]), stages),
        content["group_blind"],
    )


def _parsed_column(entry: dict[str, Any]) -> Column:
    if "knots" in entry:
        return Numeric(entry["name"], tuple(entry["knots"]))
    return Categorical(entry["name"], tuple(entry["categories"]))


def _floats(numbers: Any) -> jax.Array:
    array = np.array(numbers, np.float32)
    require(np.isfinite(array).all(), "The model file is damaged: a number is missing.")
    return array  # type: ignore[return-value]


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
