"""The model that a user releases: how it is trained, how it predicts, and its file format."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.fairness import Thresholds
from fairpriv_jax.pipeline.encode import as_dataset, encode, width
from fairpriv_jax.pipeline.fit import Classifier, Structure, fit_classifier
from fairpriv_jax.pipeline.plan import Settings, make_plan, survey_cost
from fairpriv_jax.pipeline.rows import Categorical, Column, Layout, Numeric, Rows, Values
from fairpriv_jax.pipeline.statement import Entry, Statement, make_statement
from fairpriv_jax.pipeline.survey import survey

FORMAT = "fairpriv-model"
VERSION = 1
_CHUNK = 16_384  # rows encoded at once


@dataclass(frozen=True)
class Model:
    """Public facts and the outputs of private mechanisms, and nothing else."""

    layout: Layout
    classifier: Classifier
    statement: Statement

    def decide(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """True where a row gets the positive label."""
        decisions = [np.zeros(0, bool)]
        for start in range(0, len(groups), _CHUNK):
            rows = slice(start, start + _CHUNK)
            features = encode(self.layout.columns, {k: v[rows] for k, v in values.items()})
            decisions.append(np.asarray(self.classifier.decide(features, groups[rows])))
        return np.concatenate(decisions)

    def to_json(self) -> str:
        classifier = jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), self.classifier)
        content = {
            "format": FORMAT,
            "version": VERSION,
            "statement": asdict(self.statement),
            "layout": asdict(self.layout),
            "hidden": classifier.structure.hidden,
            "params": classifier.params,
            "thresholds": asdict(classifier.thresholds),
        }
        return json.dumps(content, indent=1, allow_nan=False)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        try:
            content = json.loads(text)
            require(content["format"] == FORMAT, "The file is not a fairpriv model.")
            require(
                content["version"] == VERSION,
                f"The model has format version {content['version']}; upgrade fairpriv to open it.",
            )
            return _parsed(content)
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The model file is damaged: {error!r}.") from error


def train_model(
    key: PRNGKeyArray, layout: Layout, rows: Rows, settings: Settings, *, delta: float, seeded: bool
) -> Model:
    """Guarantee: with a secret `key`, the whole model is (`settings.epsilon`, `delta`)-private."""
    cost = survey_cost(layout.columns, epsilon=settings.epsilon, delta=delta)
    plan, epsilon = make_plan(
        settings, survey=cost, delta=delta, rows=len(rows), columns=len(layout.columns)
    )
    survey_key, fit_key = jax.random.split(key)
    columns = survey(
        survey_key, layout.columns, rows.values, mechanism=cost.mechanism, delta=cost.delta
    )
    structure = Structure(len(layout.group_names))
    classifier = fit_classifier(fit_key, plan, structure, as_dataset(columns, rows))
    statement = make_statement(epsilon=epsilon, delta=delta, plan=plan, survey=cost, seeded=seeded)
    return Model(replace(layout, columns=columns), jax.device_get(classifier), statement)


def _parsed(content: dict[str, Any]) -> Model:
    facts, statement = content["layout"], content["statement"]
    layout = Layout(
        facts["label"],
        tuple(facts["label_values"]),
        facts["group"],
        tuple(facts["group_names"]),
        tuple(map(_parsed_column, facts["columns"])),
    )
    classifier = Classifier(
        Structure(len(layout.group_names), tuple(content["hidden"])),
        jax.tree.map(np.float32, content["params"], is_leaf=lambda node: isinstance(node, list)),
        Thresholds(
            np.array(content["thresholds"]["logits"], np.float32),  # type: ignore[arg-type]
            np.array(content["thresholds"]["supported"], bool),  # type: ignore[arg-type]
        ),
    )
    require(
        len(classifier.params["Dense_0"]["kernel"]) == sum(map(width, layout.columns))
        and len(classifier.thresholds.logits) == len(layout.group_names),
        "The model file is damaged: its weights do not match its columns and groups.",
    )
    stages = tuple(Entry(**entry) for entry in statement["stages"])
    terms = tuple(statement["terms"])
    return Model(
        layout, classifier, Statement(statement["epsilon"], statement["delta"], terms, stages)
    )


def _parsed_column(entry: dict[str, Any]) -> Column:
    if "knots" in entry:
        return Numeric(entry["name"], tuple(entry["knots"]))
    return Categorical(entry["name"], tuple(entry["categories"]))
