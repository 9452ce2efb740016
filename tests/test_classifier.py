import pickle

import numpy as np
import pytest
import sklearn
from fairlearn.metrics import demographic_parity_difference
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, cross_val_score

import fairpriv_jax
from fairpriv_jax import FairPrivateClassifier, InputError


@pytest.fixture(scope="module")
def xyg(people):
    return people[["income", "age", "job"]], people.approved, people.team


def test_cross_validation_needs_no_groups_to_score_by_default(xyg):
    x, y, groups = xyg
    classifier = FairPrivateClassifier(max_gap=0.1, random_state=0)
    scores = cross_val_score(classifier, x, y, params={"sensitive_features": groups}, cv=KFold(2))
    assert scores.min() > y.value_counts(normalize=True).max() + 0.07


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
    assert (
        fitted.classes_[fitted.predict_proba(x, sensitive_features=groups).argmax(1)] == predictions
    ).all()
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
    with pytest.raises(InputError, match="two values"):
        FairPrivateClassifier().fit(x, x.job, sensitive_features=groups)
    with pytest.raises(InputError, match="1-D"):
        FairPrivateClassifier().fit(x.age, y, sensitive_features=groups)
