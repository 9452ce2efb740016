import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from scipy.sparse import issparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils import _safe_indexing
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import _num_samples

import fairpriv_jax
from fairpriv_jax import FairPrivateClassifier, InputError
from fairpriv_jax.model import Model


@pytest.fixture(scope="module")
def xyg(people):
    return people[["income", "age", "job"]], people.approved, people.team


@pytest.mark.slow
def test_cross_validation_needs_no_groups_to_score_by_default(xyg):
    x, y, groups = xyg
    classifier = FairPrivateClassifier(max_gap=0.1, random_state=0)
    scores = cross_val_score(classifier, x, y, params={"sensitive_features": groups}, cv=KFold(2))
    assert scores.min() > y.value_counts(normalize=True).max() + 0.07


@pytest.mark.slow
def test_group_thresholds_clone_route_and_pickle(xyg):
    x, y, groups = xyg
    classifier = FairPrivateClassifier(group_blind=False, pos_label="No", random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(
            classifier,
            x,
            y,
            params={"sensitive_features": groups},
            cv=KFold(2),
            error_score="raise",
        )
    assert scores.min() > 0.75

    fitted = pickle.loads(
        pickle.dumps(clone(classifier).fit(x[:6000], y[:6000], sensitive_features=groups[:6000]))
    )
    predictions = fitted.predict(x, sensitive_features=groups)
    assert (
        demographic_parity_difference(y == "yes", predictions == "yes", sensitive_features=groups)
        < 0.07
    )
    assert 0.99 < fitted.epsilon_ <= 1
    chances = fitted.predict_proba(x, sensitive_features=groups)[:, 1]
    errors = (chances - (y == fitted.classes_[1])).groupby(pd.qcut(chances, 10)).mean()
    assert errors.abs().mean() < 0.03
    np.testing.assert_array_equal(
        fairpriv_jax.predict(fitted.model_, (x, groups)).prediction, predictions
    )
    with pytest.raises(InputError, match="needs sensitive_features"):
        fitted.predict(x)
    with pytest.raises(NotFittedError):
        clone(fitted).predict(x)


def test_bad_arrays_are_refused(xyg):
    x, y, groups = xyg
    with pytest.raises(InputError, match="sensitive_features"):
        FairPrivateClassifier().fit(x, y)
    with pytest.raises(InputError, match="Only binary"):
        FairPrivateClassifier().fit(x, x.job, sensitive_features=groups)
    with pytest.raises(ValueError, match="2-dimensional"):
        FairPrivateClassifier().fit(x.age, y, sensitive_features=groups)
    headerless = x.set_axis(["61370", "41", "clerk"], axis=1), y.rename("yes")
    with pytest.raises(InputError, match="no header"):
        FairPrivateClassifier().fit(*headerless, sensitive_features=groups)


@pytest.mark.slow
def test_one_row_does_not_change_the_type_of_the_classes(xyg):
    x, y, groups = xyg
    labels = [*(y[1:] == "yes").astype(int), 1.0]
    assert FairPrivateClassifier().fit(x, labels, sensitive_features=groups).classes_.dtype == int


@pytest.mark.slow
def test_a_pickle_holds_nothing_from_the_rows_but_the_model(xyg):
    x, y, groups = xyg
    x = x.assign(job=x.job.mask(x.index == 0, "astronaut"))
    fitted = FairPrivateClassifier().fit(x, y, sensitive_features=groups.mask(x.index == 0, "zed"))
    learned = vars(fitted).keys() - fitted.get_params().keys()
    from_the_header = {"_columns", "feature_names_in_", "n_features_in_"}
    from_the_model = {"classes_", "_positive_last", "epsilon_", "delta_"}
    assert learned == {"model_", *from_the_header, *from_the_model}
    assert [word for word in (b"astronaut", b"zed") if word in pickle.dumps(fitted)] == []
    reopened = Model.from_json(fitted.model_.to_json())
    assert len(pickle.dumps(fitted.model_)) < 1.2 * len(pickle.dumps(reopened))


@pytest.mark.slow
def test_a_schemas_positive_value_is_the_favourable_class(xyg, tmp_path):
    x, y, groups = xyg
    (schema := tmp_path / "schema.toml").write_text('positive = "no"')
    fitted = FairPrivateClassifier(schema=schema).fit(x, y, sensitive_features=groups)
    assert fitted.model_.layout.label_values == ("yes", "no")
    assert fitted.score(x, y) > 0.58


class WithGroups(FairPrivateClassifier):
    """scikit-learn's checks have no groups to give, and fewer rows than a private model needs."""

    def fit(self, X, y):
        if y is not None and _num_samples(X) == _num_samples(y):
            rows = np.tile(np.arange(_num_samples(X)), 1 + 400 // (_num_samples(X) or 1))
            X = X if hasattr(X, "iloc") else X.tocsr() if issparse(X) else np.asarray(X)
            X, y = _safe_indexing(X, rows), np.asarray(y)[rows]
        return super().fit(X, y, sensitive_features=np.arange(_num_samples(X)) % 2)


@pytest.mark.slow
@parametrize_with_checks([WithGroups(epsilon=4.0, max_gap=1.0, epochs=3, random_state=0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
