"""AIF360's pre- and post-processors as stages. They read rows without noise, so no ε covers them.

They see the groups as 0, 1, … in the order of their sorted names, under the attribute name that
the algorithm was given, and the positive label as 1.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Evidence, Remapping, Rule, Thresholds, Transform, Weights


@dataclass(frozen=True)
class AIF360Preprocessor:
    """An AIF360 pre-processor as a stage for `before=`. No ε covers a model that uses it.

    Attributes:
        algorithm: Such as `Reweighing`, `DisparateImpactRemover` or `LFR`. It sees the numeric
            columns alone, and the groups as 0, 1, … in the order of their names.

    Example:
        >>> from aif360.algorithms.preprocessing import Reweighing
        >>> stage = data.AIF360Preprocessor(Reweighing([{"sex": 0}], [{"sex": 1}]))
        >>> print(fairpriv_jax.train("adult", before=[stage]).summary["epsilon"])
        None
    """

    algorithm: Any
    reads_rows: ClassVar[bool] = True

    def fit(self, evidence: Evidence) -> Transform:
        from aif360.algorithms import Transformer

        algorithm, rows = deepcopy(self.algorithm), jax.device_get(evidence.rows())
        given = as_aif360(algorithm, rows)
        changed = algorithm.fit_transform(given)
        if np.array_equal(changed.features, given.features):
            table = np.ones((evidence.group_count, 2))
            table[rows.groups, rows.labels] = changed.instance_weights / given.instance_weights
            return Weights(table)  # type: ignore[arg-type]
        if type(algorithm).transform is not Transformer.transform:
            return _FittedPreprocessor(algorithm)
        # It has no transform for new rows, so its effect on these is interpolated.
        pairs = zip(rows.features.T, changed.features.T, strict=False)
        return Remapping.joining([_observed(*p, rows.groups, evidence.group_count) for p in pairs])


@dataclass(frozen=True)
class AIF360Postprocessor:
    """An AIF360 post-processor as a stage for `after=`. No ε covers a model that uses it.

    Attributes:
        algorithm: Such as `RejectOptionClassification` or `CalibratedEqOddsPostprocessing`. It
            sees the groups as 0, 1, … in the order of their names.

    Example:
        >>> from aif360.algorithms.postprocessing import CalibratedEqOddsPostprocessing
        >>> algorithm = CalibratedEqOddsPostprocessing([{"sex": 0}], [{"sex": 1}])
        >>> stage = data.AIF360Postprocessor(algorithm)
        >>> print(fairpriv_jax.train("adult", after=stage).summary["epsilon"])
        None
    """

    algorithm: Any
    reads_rows: ClassVar[bool] = True

    def fit(self, evidence: Evidence) -> Rule:
        algorithm, rows = deepcopy(self.algorithm), jax.device_get(evidence.rows())
        truth = as_aif360(algorithm, replace(rows, features=rows.features[:, None], weights=1.0))
        algorithm.fit(truth, as_predictions(algorithm, rows.features, rows.groups))
        if not hasattr(algorithm, "ROC_margin"):
            return _FittedPostprocessor(algorithm)
        groups = [{_attribute(algorithm): group} for group in range(evidence.group_count)]
        sides = [
            (g in algorithm.privileged_groups) - (g in algorithm.unprivileged_groups)
            for g in groups
        ]
        cuts = algorithm.classification_threshold + np.array(sides) * algorithm.ROC_margin
        return Thresholds(logit(cuts.clip(1e-12, 1 - 1e-12)), np.ones(len(groups), bool))  # type: ignore[arg-type]


@dataclass(frozen=True)
class _FittedPreprocessor:
    algorithm: Any

    def transform(self, rows: Dataset) -> Dataset:
        changed = self.algorithm.transform(as_aif360(self.algorithm, rows))
        features: Any = np.where(pd.isna(rows.features), np.nan, changed.features[:, :-1])
        return replace(rows, features=features, weights=changed.instance_weights)


@dataclass(frozen=True)
class _FittedPostprocessor:
    algorithm: Any

    def decide(self, logits: Any, groups: Any) -> Any:
        return (
            self.algorithm.predict(as_predictions(self.algorithm, logits, groups)).labels[:, 0] == 1
        )


def _attribute(algorithm: Any) -> str:
    """The name under which the algorithm looks for the group."""
    named = getattr(algorithm, "privileged_groups", None)
    return (
        next(iter(named[0])) if named else getattr(algorithm, "sensitive_attribute", "") or "group"
    )


def as_aif360(algorithm: Any, rows: Dataset) -> Any:
    """The group is the last feature. AIF360 refuses NaN, so a missing value becomes 0."""
    from aif360.datasets import BinaryLabelDataset

    attribute = _attribute(algorithm)
    for side in getattr(algorithm, "privileged_groups", None) or ():
        require(
            not isinstance(side[attribute], str),
            f"Give AIF360 a group's index, from 0 in sorted order, not {side[attribute]!r}.",
        )
    frame = pd.DataFrame(np.nan_to_num(np.asarray(rows.features, float))).add_prefix("column ")
    extra = {attribute: rows.groups, "the label": rows.labels, "the weight": rows.weights}
    return BinaryLabelDataset(
        df=frame.assign(
            **{k: np.broadcast_to(v, len(frame)).astype(float) for k, v in extra.items()}
        ),
        label_names=["the label"],
        protected_attribute_names=[attribute],
        instance_weights_name="the weight",
    )


def as_predictions(algorithm: Any, logits: Any, groups: Any) -> Any:
    logits = np.asarray(logits, float)
    dataset = as_aif360(algorithm, Dataset(logits[:, None], logits > 0, groups))
    dataset.scores = expit(logits)[:, None]
    return dataset


def _observed(
    before: np.ndarray, after: np.ndarray, groups: np.ndarray, group_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """A column's distinct values, and what became of each in each group."""
    present = ~np.isnan(before)
    knots = np.unique(before[present]) if present.any() else np.zeros(1)
    targets = np.tile(knots, (group_count, 1)).astype(float)
    for group in np.unique(groups[present]):
        own = present & (groups == group)
        values, first = np.unique(before[own], return_index=True)
        targets[group] = np.interp(knots, values, after[own][first])
    return knots, targets
