"""`train`'s pipeline as a scikit-learn classifier, in fairlearn's convention."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fairpriv_jax import pipeline
from fairpriv_jax.data import load
from fairpriv_jax.data.roles import role_indices
from fairpriv_jax.data.sources import as_columns, group_column
from fairpriv_jax.data.table import read_values
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Metric
from fairpriv_jax.workflows.release import After, make_recipe
from fairpriv_jax.workflows.run import run_keys

_NEEDS_GROUPS = {"sensitive_features": True}


class FairPrivateClassifier(ClassifierMixin, BaseEstimator):
    """Trains on all the rows that it is given, under one (ε, δ) and a limit on the gap.

    Each fit spends its own ε, and scores on private rows are not covered. `X` may hold text and
    missing values. With `group_blind=False`, each group gets its own threshold, and predicting
    needs `sensitive_features`. The favourable class is `pos_label`, or else the later in sorted
    order. `schema` is a file of public bounds and categories. A `random_state` makes the noise
    repeatable, and so not secret. The other options are `train`'s.

    After `fit`, `model_` is the model to release, with its `epsilon_` and `delta_`, and `notes_`
    name the columns that were left out.
    """

    __metadata_request__fit: ClassVar = _NEEDS_GROUPS
    __metadata_request__predict: ClassVar = _NEEDS_GROUPS
    __metadata_request__predict_proba: ClassVar = _NEEDS_GROUPS
    __metadata_request__decision_function: ClassVar = _NEEDS_GROUPS
    __metadata_request__score: ClassVar = _NEEDS_GROUPS

    def __init__(
        self,
        *,
        epsilon: float = 1.0,
        delta: float | None = None,
        max_gap: float = 0.05,
        metric: Metric = "parity",
        group_blind: bool = True,
        repair: float = 0.0,
        reweigh: bool = False,
        after: After | None = None,
        schema: str | None = None,
        pos_label: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.delta = delta
        self.max_gap = max_gap
        self.metric = metric
        self.group_blind = group_blind
        self.repair = repair
        self.reweigh = reweigh
        self.after = after
        self.schema = schema
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        require(sensitive_features is not None, "fit needs sensitive_features, each row's group.")
        features = self._features(X, reset=True)
        y = column_or_1d(y, warn=True)
        positive = max(y[pd.notna(y)], default=None) if self.pos_label is None else self.pos_label
        table = load((features, y, sensitive_features), positive=positive, schema=self.schema)
        budget = pipeline.make_budget(
            epsilon=self.epsilon,
            delta=self.delta,
            max_gap=self.max_gap,
            rows=len(table.rows),
            metric=self.metric,
        )
        self.model_ = pipeline.train_model(
            run_keys(self.random_state).train,
            table.layout,
            table.rows,
            pipeline.default_settings(budget.epsilon, rows=len(table.rows)),
            make_recipe(budget.limit, self.group_blind, self.repair, self.reweigh, (), self.after),
            delta=budget.delta,
            seeded=self.random_state is not None,
        )
        values = np.array(table.layout.label_values, y.dtype)
        self.classes_, self.notes_ = np.sort(values), table.notes
        self.epsilon_, self.delta_ = self.model_.statement.epsilon, budget.delta
        self._positive_last = bool(values[1] == self.classes_[1])
        for note in self.notes_:
            warnings.warn(note, stacklevel=2)
        return self

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The logit's distance from the row's threshold, positive for `classes_[1]`."""
        check_is_fitted(self)
        features, model = self._features(X, reset=False), self.model_
        groups = np.zeros(len(features), np.int32)
        if not model.group_blind:
            require(
                sensitive_features is not None,
                "With group_blind=False, predicting needs sensitive_features. Cross-validation can "
                "pass it only to the default score, after "
                "sklearn.set_config(enable_metadata_routing=True).",
            )
            column = group_column(sensitive_features, len(features))
            groups = role_indices([column], model.layout.group_names)
        margins = model.released().margins(read_values(features, model.layout), groups)
        return margins if self._positive_last else -margins

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        margins = self.decision_function(X, sensitive_features=sensitive_features)
        return self.classes_[(margins > 0).astype(int)]

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """These agree with `predict`, but clipping and the gap limit leave them uncalibrated."""
        margins = self.decision_function(X, sensitive_features=sensitive_features).astype(float)
        return expit(margins[:, None] * [-1, 1])

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        predictions = self.predict(X, sensitive_features=sensitive_features)
        return accuracy_score(y, predictions, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.non_deterministic = self.random_state is None
        return tags

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        features = as_columns(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns = features.columns
        return features.set_axis(self._columns, axis=1)
