"""`train`'s pipeline as a scikit-learn classifier, in fairlearn's convention."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from fairpriv_jax.choices import Metric
from fairpriv_jax.data.cells import spelled
from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import as_columns, group_column
from fairpriv_jax.data.table_options import Names
from fairpriv_jax.errors import listed, require
from fairpriv_jax.keywords import described
from fairpriv_jax.workflows.options import After, TrainOptions
from fairpriv_jax.workflows.predict import read_rows
from fairpriv_jax.workflows.run import Part
from fairpriv_jax.workflows.train import fit_model, make_plan

_NEEDS_GROUPS = {"sensitive_features": True}
_AS_IN_TRAIN = {"pos_label": "positive", "neg_label": "negative", "random_state": "seed"}


@described(TrainOptions)
class FairPrivateClassifier(ClassifierMixin, BaseEstimator):
    """Trains on all the rows that it is given, under one (ε, δ) and a limit on the gap.

    Each fit spends its own ε, and scores on private rows are not covered. `X` may hold text and
    missing values. A fitted estimator holds nothing from the rows but its model, so its pickle is
    covered too.

    Args:
        group_blind: If False, each group gets its own threshold, and predicting needs
            `sensitive_features`.
        pos_label: The favourable class. By default the schema's, or the later in sorted order.
        neg_label: The other class. By default it is found within ε.
        random_state: Makes the noise repeatable, and so not secret.

    Attributes:
        model_: The model to release.
        epsilon_: Its ε, at `delta_`.

    Example:
        >>> frame = data.load("adult").frame
        >>> X, y = frame[["age", "education", "occupation"]], frame.income
        >>> classifier = FairPrivateClassifier().fit(X, y, sensitive_features=frame.sex)
        >>> classifier.classes_.tolist()
        ['<=50K', '>50K']
    """

    __metadata_request__fit: ClassVar = _NEEDS_GROUPS
    __metadata_request__predict: ClassVar = _NEEDS_GROUPS
    __metadata_request__predict_proba: ClassVar = _NEEDS_GROUPS
    __metadata_request__decision_function: ClassVar = _NEEDS_GROUPS
    __metadata_request__score: ClassVar = _NEEDS_GROUPS

    def __init__(
        self,
        *,
        epsilon: float = TrainOptions.epsilon,
        delta: float | None = None,
        max_gap: float = TrainOptions.max_gap,
        metric: Metric = TrainOptions.metric,
        group_blind: bool = True,
        cost_ratio: float | None = None,
        accept_share: float | None = None,
        monotone: str | dict[str, str] | None = None,
        repair: float = TrainOptions.repair,
        reweigh: bool = False,
        after: After | None = None,
        model: Any = None,
        optimizer: Any = None,
        learning_rate: float | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        max_grad_norm: float | None = None,
        schema: str | None = None,
        groups: Names | None = None,
        person: str | None = None,
        max_rows: int | None = None,
        exclude: Names | None = None,
        categorical: Names | None = None,
        pos_label: Any = None,
        neg_label: Any = None,
        random_state: int | None = None,
    ) -> None:
        given = locals()
        for name in self._get_param_names():
            setattr(self, name, given[name])

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Trains on `X` and `y`. `sensitive_features` is each row's group."""
        require(sensitive_features is not None, "fit needs sensitive_features, each row's group.")
        features = self._features(X, reset=True)
        known = column_or_1d(y, warn=True)
        known = known[pd.notna(known)]
        kind = type_of_target(known.tolist(), input_name="y", raise_unknown=True)
        require(kind == "binary", f"Only binary classification is supported. y is {kind}.")
        require(len(set(known)) > 1, "y has only one class, and a classifier needs two.")
        given = self.get_params(deep=False).items()
        options = TrainOptions(**{_AS_IN_TRAIN.get(name, name): value for name, value in given})
        plan, last = make_plan(options), max(known, default=None)
        table = load_table((features, y, sensitive_features), options, fallback_positive=last)
        model, _ = fit_model(Part(table, np.arange(len(table.rows))), plan, options.seed, {})
        negative, actual = model.layout.label_values[0], table.layout.label_values[0]
        require(
            spelled(negative).casefold() == spelled(actual).casefold(),
            f"The class {actual!r} is too rare to be named privately at this ε; give neg_label.",
        )
        values = pd.Series(model.layout.label_values).to_numpy()
        self.model_, self.classes_ = model, np.sort(values)
        self.epsilon_, self.delta_ = model.statement.epsilon, model.statement.delta
        self._positive_last = bool(values[1] == self.classes_[1])
        used = {column.name for column in model.layout.columns}
        unused = [column.name for column in table.layout.columns if column.name not in used]
        for note in table.notes:
            warnings.warn(note, stacklevel=2)
        if unused:
            warnings.warn(f"Too little of {listed(unused)} can be found privately.", stacklevel=2)
        return self

    def decision_function(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """The logit's distance from the row's threshold, positive for `classes_[1]`."""
        logits, groups = self._logits(X, sensitive_features)
        margins = self.model_.decider.margins(logits, groups)
        return margins if self._positive_last else -margins

    def predict(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Each row's class."""
        margins = self.decision_function(X, sensitive_features=sensitive_features)
        return self.classes_[(margins > 0).astype(int)]

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> np.ndarray:
        """Calibrated probabilities. To hold the limit, `predict` may pick the less likely class."""
        logits, groups = self._logits(X, sensitive_features)
        positive = self.model_.calibration.probabilities(logits, groups)
        return np.column_stack([1 - positive, positive][:: 1 if self._positive_last else -1])

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """The accuracy. It reads `y` without noise."""
        predictions = self.predict(X, sensitive_features=sensitive_features)
        return accuracy_score(y, predictions, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.non_deterministic = self.random_state is None
        return tags

    def _logits(self, X: Any, sensitive_features: Any) -> tuple[np.ndarray, np.ndarray]:
        """With each row's group."""
        check_is_fitted(self)
        frame = self._features(X, reset=False)
        if not self.model_.group_blind:
            require(
                sensitive_features is not None,
                "With group_blind=False, predicting needs sensitive_features. Cross-validation can "
                "pass it only to the default score, after "
                "sklearn.set_config(enable_metadata_routing=True).",
            )
            frame = frame.assign(group=group_column(sensitive_features, len(frame)).array)
        values, groups, doubts = read_rows(self.model_, frame)
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=3)
        return self.model_.logits(values, groups), groups

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):  # a frame's columns keep their own types
            check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        features = as_columns(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns = list(features.columns)
        return features.set_axis(self._columns, axis=1)
