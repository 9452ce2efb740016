"""Probabilities, reasons and operating points, against a population whose true risk is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import recall_score, roc_auc_score

import fairpriv_jax
from fairpriv_jax import InputError, fairness

ROLES = {"label": "y", "positive": 1, "group": "g", "seed": 0}


def drawn(seed, rows):
    """The outcome is rare, and group b's risk is higher than its columns show."""
    generator = np.random.default_rng(seed)
    in_b, (a, b, c) = generator.random(rows) < 0.5, generator.normal(size=(3, rows))
    risk = expit(0.7 * (a + 0.4 * in_b) - 0.3 * b + 0.5 * in_b - 2.7)
    frame = pd.DataFrame({"a": a + 0.4 * in_b, "b": b, "c": c, "g": np.where(in_b, "b", "a")})
    return frame.assign(y=1 * (generator.random(rows) < risk)), risk


@pytest.fixture(scope="module")
def rare():
    return drawn(0, 20_000)[0]


@pytest.fixture(scope="module")
def fresh():
    return drawn(1, 50_000)


@pytest.fixture(scope="module")
def plain(rare):
    return fairpriv_jax.train(rare, **ROLES)


def test_probabilities_are_calibrated_in_each_group(plain, fresh):
    rows, risk = fresh
    scores = fairpriv_jax.predict(plain.model, rows, scores=True).probability
    errors = (scores - risk).groupby([rows.g, pd.qcut(scores, 10)]).mean()
    assert errors.abs().mean() < 0.02
    assert roc_auc_score(rows.y, scores) > roc_auc_score(rows.y, risk) - 0.01


def test_a_score_that_ranks_is_not_called_useless(plain):
    assert not plain.summary["beats_majority"]
    assert "NOT USEFUL" not in repr(plain)
    assert "--cost-ratio" in repr(plain)


def test_each_groups_figures_match_scikit_learn(rare):
    training = fairpriv_jax.train(rare, test=rare, cost_ratio=8, **ROLES)
    found = fairpriv_jax.predict(training.model, rare, scores=True)
    for group in training.groups.itertuples():
        labels, own = rare.y[rare.g == group.group], found[rare.g == group.group]
        assert group.auc == pytest.approx(roc_auc_score(labels, own.probability))
        assert group.true_positive_rate == pytest.approx(recall_score(labels, own.prediction))
        errors = (labels - own.probability).groupby(pd.qcut(own.probability, 10)).mean()
        assert group.calibration_error == pytest.approx(errors.abs().mean(), abs=1e-3)
    assert training.summary["test_recall"] == pytest.approx(recall_score(rare.y, found.prediction))


def test_reasons_are_the_columns_that_truly_lower_the_risk(plain):
    rows = pd.DataFrame({"a": [-2, 2, -0.5], "b": [1.5, 2, 2.5], "c": 0.0, "g": "a"})
    found = fairpriv_jax.predict(plain.model, rows, reasons=2)
    assert found.reason_1.tolist() == ["a", "b", "b"]
    assert found.reason_2[[0, 2]].tolist() == ["b", "a"]


def decided(training, rows):
    decisions = fairpriv_jax.predict(training.model, rows).prediction.to_numpy()
    counts = fairness.confusion(decisions, rows.y, rows.g == "b", group_count=2)
    return decisions, fairness.gap(counts)


@pytest.mark.slow
@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("share", [0.05, 0.4])
def test_a_share_is_accepted_under_the_limit(rare, fresh, share, blind):
    training = fairpriv_jax.train(rare, accept_share=share, group_blind=blind, **ROLES)
    decisions, gap = decided(training, fresh[0])
    assert decisions.mean() == pytest.approx(share, abs=0.02)
    assert gap < 0.055
    best = np.sort(fresh[1])[-decisions.sum() :].mean()
    assert fresh[1][decisions == 1].mean() > 0.8 * best  # which has no limit, and uses the group
    assert "NOT USEFUL" not in repr(training)


@pytest.mark.slow
@pytest.mark.parametrize("blind", [False, True])
@pytest.mark.parametrize("ratio", [4, 15])
def test_a_cost_ratio_comes_near_the_least_cost(rare, fresh, ratio, blind):
    rows, risk = fresh
    options = ROLES | {"cost_ratio": ratio, "group_blind": blind}
    decisions, _ = decided(fairpriv_jax.train(rare, max_gap=1.0, **options), rows)
    cost = np.where(decisions, 1 - risk, ratio * risk).mean()
    assert cost < 1.05 * np.minimum(1 - risk, ratio * risk).mean()
    assert decided(fairpriv_jax.train(rare, **options), rows)[1] < 0.055


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost_ratio": 2, "accept_share": 0.1}, "not both"),
        ({"cost_ratio": 0}, "from 0.01 to 100"),
        ({"cost_ratio": "3"}, "not '3'"),
        ({"accept_share": 20}, "between 0 and 1"),
        ({"accept_share": float("nan")}, "between 0 and 1"),
        ({"cost_ratio": 2, "after": "reject-option"}, "default thresholds"),
    ],
)
def test_a_bad_operating_point_is_refused(rare, options, message):
    with pytest.raises(InputError, match=message):
        fairpriv_jax.train(rare, **ROLES, **options)


def test_a_share_that_tied_scores_cannot_give_is_said_to_be_missed(rare):
    tied = rare[["y", "g"]].assign(high=np.where(rare.a > 0.2, "yes", "no"))
    findings = repr(fairpriv_jax.train(tied, accept_share=0.3, max_gap=1.0, **ROLES))
    assert "where 30.0% was asked for" in findings or "the same decision" in findings


def test_a_person_with_more_rows_counts_for_more_in_calibration(rare):
    people = rare.assign(who=rare.index)
    stays = pd.concat([people, *[people[people.y == 1]] * 2])
    groups = fairpriv_jax.train(stays, person="who", **ROLES).groups
    assert (groups.mean_probability - groups.label_rate).abs().mean() < 0.04


def test_the_command_writes_what_the_function_gives_and_keeps_names_as_text(rare, fairpriv):
    rows = rare.rename(columns={"a": "=1+1", "b": '<b>"x", y'})
    training = fairpriv_jax.train(rows, **ROLES)
    training.save("run")
    rows[:50].to_csv("rows.csv", index=False)
    assert fairpriv("predict run rows.csv --out p.csv --scores --reasons 2")[0] == 0
    expected = fairpriv_jax.predict("run", "rows.csv", scores=True, reasons=2)
    pd.testing.assert_frame_equal(pd.read_csv("p.csv"), expected.replace("=1+1", "'=1+1"))
    assert "<b>" not in training.report()
    assert training.report().count("<polyline") == 3
