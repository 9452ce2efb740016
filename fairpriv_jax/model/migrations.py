"""Brings a saved model up to the current format, one version at a time."""

from typing import Any

import numpy as np

from fairpriv_jax.errors import require
from fairpriv_jax.model.checks import intact, texts

VERSION = 3
_UNCHANGED = [-100.0, 100.0]


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    version = saved["version"]
    intact(type(version) is int and version >= 1, "it has no format version")
    require(
        version <= VERSION, f"The model has format version {version}; upgrade fairpriv to open it."
    )
    for step in (_from_version_1, _from_version_2)[version - 1 :]:
        saved = step(saved)
    return saved


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had one list of weights, with a trend for each numeric column."""
    layer, scores = saved["params"]["Dense_0"], []
    weights = np.array(layer["kernel"], float)[:, 0]
    for column in saved["layout"]["columns"]:
        if "knots" in column:
            count = len(column["knots"])
            at_knots, (trend, missing), weights = np.split(weights, [count, count + 2])
            curve = at_knots + trend * np.linspace(-1, 1, count) if count > 1 else [0.0]
            scores.append([*curve, missing])
        else:
            own, weights = np.split(weights, [len(column["categories"]) + 1])
            scores.append(list(own))
    return saved | {
        "group_blind": False,
        "remappings": [],
        "scores": scores,
        "intercept": layer["bias"][0],
        "thresholds": saved["thresholds"] | {"feasible": True},
    }


def _from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 2 had only the scorecard, and no ledger, pairs, calibration or common threshold."""
    statement, layout = saved["statement"], saved["layout"]
    columns = [
        column | {"categories": _spaced(column["categories"])} if "categories" in column else column
        for column in layout["columns"]
    ]
    added: dict[str, Any] = {"training_epsilon": statement["epsilon"], "person": None, "ledger": []}
    return saved | {
        "learner": "scorecard",
        "pairs": [],
        "means": [np.mean(scores) for scores in saved["scores"]],
        "calibration": {
            "offsets": [0.0] * (len(layout["group_names"]) + 1),
            "knots": _UNCHANGED,
            "log_odds": _UNCHANGED,
            "fitted": False,
        },
        "layout": layout | {"columns": columns, "group_names": _spaced(layout["group_names"])},
        "statement": statement | added,
        "thresholds": saved["thresholds"] | {"common": 0.0},
    }


def _spaced(names: Any) -> list[str]:
    """Up to version 2, a no-break space in a cell was not read as a space."""
    plain = [name.replace("\u00a0", " ") for name in texts(names, "the groups and categories")]
    return [new if plain.count(new) == 1 else old for old, new in zip(names, plain, strict=True)]
