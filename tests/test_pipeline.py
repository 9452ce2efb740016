import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import fairpriv_jax
from fairpriv_jax import padding, privacy
from fairpriv_jax.model import Categorical, Coded, Numeric
from fairpriv_jax.model.encoding import encode
from fairpriv_jax.pipeline import bounds, release
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.privacy.discrete import SecretStream


def allowance(noise_multiplier):
    return Allowance(SecretStream(privacy.secret_key(0)), noise_multiplier)


@pytest.fixture(scope="module")
def trained(people, roles):
    return fairpriv_jax.train(people, test=people[:3000], seed=1, **roles)


def test_the_model_is_accurate_and_fair(trained):
    assert trained.summary["test_accuracy"] > trained.summary["majority_accuracy"] + 0.2
    assert trained.summary["test_gap"] < 0.07


def test_a_missed_limit_and_a_useless_model_are_called_so(trained, people, roles):
    skewed = people[(people.team == "b") == (people.approved == "yes")][:3000]
    assert "MISSES" in repr(fairpriv_jax.train(people, test=skewed, seed=1, **roles))
    coin = np.random.default_rng(0).choice(["yes", "no"], len(people), p=[0.2, 0.8])
    noise = people.assign(approved=coin)
    assert "NOT USEFUL" in repr(fairpriv_jax.train(noise, test=noise[:3000], seed=1, **roles))
    assert "NOT USEFUL" not in repr(trained)


def test_a_verdict_claims_no_more_than_its_interval(people, roles):
    def summary(rows, max_gap):
        training = fairpriv_jax.train(people, test=people[:rows], max_gap=max_gap, seed=1, **roles)
        assert ("meets the limit" in repr(training)) == (training.summary["gap_verdict"] == "met")
        return training.summary

    few = summary(60, 0.2)
    assert few["test_gap_interval"][0] < 0.2 < few["test_gap_interval"][1]
    assert (few["gap_verdict"], summary(3000, 0.6)["gap_verdict"]) == ("cannot tell", "met")


def test_the_findings_name_the_worst_other_gap_and_the_use_of_the_group(trained, people):
    odds = trained.gaps.set_index("metric").gap["odds"]
    assert f": {odds:.3f} (" in repr(trained)
    assert "--group-blind" in repr(trained)
    scores = fairpriv_jax.predict(trained.model, people[:3000], scores=True).probability
    expected = roc_auc_score(people.approved[:3000] == "yes", scores)
    assert trained.summary["test_auc"] == pytest.approx(expected)


def test_training_rows_sharpen_the_verdict_unless_the_user_gives_test_rows(trained, people, roles):
    summary = fairpriv_jax.train(people, seed=1, **roles).summary
    assert summary["verdict_rows"] == len(people)
    assert np.ptp(summary["gap_interval"]) < 0.5 * np.ptp(summary["test_gap_interval"])
    assert trained.summary["gap_interval"] == trained.summary["test_gap_interval"]
    assert fairpriv_jax.train(people, epsilon=9.0, seed=1, **roles).summary["verdict_rows"] < 3000


def test_tied_scores_do_not_break_the_gap_limit_and_ignored_columns_are_named(people, roles):
    level = (people.income > 25_000).astype(int) + (people.income > 45_000)
    table = people[["team", "approved"]].assign(
        level="L" + level.astype(str), code=[f"p{i}" for i in people.index]
    )
    training = fairpriv_jax.train(table, test=table, columns="level,code", seed=0, **roles)
    assert training.summary["test_gap"] <= 0.06
    assert "ignores 'code'" in repr(training)


def test_an_unknown_keyword_names_the_function_that_was_called(people):
    with pytest.raises(TypeError, match=r"study\(\).*'epsilom'"):
        fairpriv_jax.study(people, epsilom=1)


def test_a_second_table_of_similar_shape_compiles_nothing(trained, people, roles, caplog):
    other = people[:9001].assign(town=lambda rows: rows.age % 5 * 1.5, job=lambda r: r.job + "s")
    with jax.log_compiles():
        training = fairpriv_jax.train(other, test=other[:777], epsilon=2.0, max_gap=0.1, **roles)
        assert len(training.model.layout.columns) == 4
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


@pytest.mark.slow
def test_more_padding_changes_no_result(people, roles, monkeypatch):
    # Every row is in every step, since shapes decide which random numbers pick a sample.
    options = {"repair": 0.5, "batch_size": 10**6, "epochs": 30, "learning_rate": 1.0}

    def model():
        return fairpriv_jax.train(people, test=people[:3000], seed=1, **roles, **options).model

    usual = model()
    monkeypatch.setattr(release, "row_capacity", lambda rows: 2 * padding.row_capacity(rows))
    for module in "release", "learners.basis":
        monkeypatch.setattr(f"fairpriv_jax.pipeline.{module}.column_capacity", lambda _: 16)
    padded = model()
    assert (padded.statement, padded.layout) == (usual.statement, usual.layout)
    for ours, theirs in zip(padded.scorer.scores, usual.scorer.scores, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    np.testing.assert_allclose(padded.decider.logits, usual.decider.logits, atol=1e-3)


def test_encoding_by_hand():
    columns = [Numeric("n", (0.0, 10.0, 30.0)), Categorical("c", ("x", "y"))]
    values = {"n": np.array([5, 99, np.nan]), "c": Coded(np.array([1, 0, -1]), ("new", "y"))}
    expected = [[0.5, 1], [2, np.nan], [np.nan, np.nan]]
    np.testing.assert_array_equal(encode(columns, values, np.empty((3, 2))), expected)


@pytest.mark.parametrize(("centre", "spread"), [(2010, 8), (-73.9, 0.3), (0, 1e-4), (5e9, 1e9)])
def test_the_survey_finds_a_column_at_any_scale(centre, spread):
    values = {"x": np.random.default_rng(0).normal(centre, spread, 20_000)}
    (column,) = bounds.survey(allowance(17.0), [Numeric("x")], values, 20_000)
    assert np.histogram(values["x"], [-np.inf, *column.knots, np.inf])[0].max() < 0.05 * 20_000
