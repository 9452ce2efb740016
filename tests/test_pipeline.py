import json
import re
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import fairpriv_jax
from fairpriv_jax import InputError, data, pipeline
from fairpriv_jax.pipeline import Categorical, Coded, Model, Numeric
from fairpriv_jax.privacy import Mechanism, account


@pytest.fixture(scope="module")
def trained(people, roles):
    return fairpriv_jax.train(people, test=people[:3000], seed=1, **roles)


def test_the_model_is_accurate_and_fair(trained):
    assert trained.summary["test_accuracy"] > trained.summary["majority_accuracy"] + 0.2
    assert trained.summary["test_gap"] < 0.07


def test_the_stated_mechanisms_add_up_to_the_stated_budget(trained):
    statement = trained.model.statement
    charged = [entry.detail for entry in statement.stages if entry.status == "charged"]
    numbers = [[float(n) for n in re.findall(r"\d[\d.e-]*", detail)] for detail in charged]
    assert len(numbers) == 4
    epsilon = account([Mechanism(*n[:3]) for n in numbers], delta=statement.delta - numbers[0][3])
    assert epsilon == pytest.approx(statement.epsilon, rel=1e-4)
    assert 0.99 < statement.epsilon <= 1


def test_the_survey_releases_only_the_histograms_that_are_charged(people, roles, monkeypatch):
    histograms = []

    def spy(key, counts, mechanism):
        histograms.append(np.sum(counts) / len(people))
        return counts

    monkeypatch.setitem(pipeline.survey.__globals__, "release_counts", spy)
    table = data.load(people, **roles)
    cost = pipeline.survey_cost(table.layout.columns, epsilon=1, delta=1e-5)
    pipeline.survey(
        jax.random.key(0),
        table.layout.columns,
        table.rows.values,
        mechanism=cost.mechanism,
        delta=1e-6,
    )
    assert 3 < sum(histograms) <= cost.mechanism.steps


def test_one_outlandish_row_shows_nowhere_in_the_model(people, roles):
    canary = {"income": 1e9, "age": 4321, "job": "astronaut", "team": "a", "approved": "yes"}
    table = pd.concat([people[1:], pd.DataFrame([canary])])
    model = fairpriv_jax.train(table, test=people[:3000], seed=2, **roles).model
    income, age, job = model.layout.columns
    assert "astronaut" not in model.to_json()
    assert job.categories == ("clerk", "nurse", "pilot")
    assert max(income.knots) < 1e6
    assert max(age.knots) <= 128


def test_test_rows_change_nothing_that_is_fitted(trained, people, roles):
    other = people[:3000].assign(income=1.0, job="judge", approved="no")
    assert (
        fairpriv_jax.train(people, test=other, seed=1, **roles).model.to_json()
        == trained.model.to_json()
    )


def test_two_unseeded_models_differ(people, roles):
    first, second = (fairpriv_jax.train(people, test=people[:3000], **roles) for _ in range(2))
    assert first.model.to_json() != second.model.to_json()
    assert "seed" not in first.model.to_json()


def test_a_missed_limit_and_a_useless_model_are_called_so(trained, people, roles):
    skewed = people[(people.team == "b") == (people.approved == "yes")][:3000]
    missed = fairpriv_jax.train(people, test=skewed, seed=1, **roles)
    assert "MISSES" in repr(missed)
    coin = np.random.default_rng(0).choice(["yes", "no"], len(people), p=[0.2, 0.8])
    noise = people.assign(approved=coin)
    assert "NOT USEFUL" in repr(fairpriv_jax.train(noise, test=noise[:3000], seed=1, **roles))
    assert "NOT USEFUL" not in repr(trained)


def test_tied_scores_do_not_break_the_gap_limit_and_ignored_columns_are_named(people, roles):
    level = (people.income > 25_000).astype(int) + (people.income > 45_000)
    table = people[["team", "approved"]].assign(
        level="L" + level.astype(str), code=[f"p{i}" for i in people.index]
    )
    training = fairpriv_jax.train(table, test=table, seed=0, **roles)
    assert training.summary["test_gap"] <= 0.06
    assert "ignores 'code'" in repr(training)


def test_an_empty_row_keeps_its_place(trained, people):
    rows = people[:3].reindex([0, 99, 1])
    assert fairpriv_jax.predict(trained.model, rows).prediction.isna().tolist() == [
        False,
        True,
        False,
    ]


def test_a_row_gets_one_prediction_alone_in_a_batch_and_after_reloading(trained, people, tmp_path):
    trained.save(tmp_path)
    rows = people[:3000].drop(columns="approved")
    together = fairpriv_jax.predict(trained.model, rows).prediction
    assert together.equals(fairpriv_jax.predict(tmp_path, rows).prediction)
    assert together[7:8].equals(fairpriv_jax.predict(tmp_path, rows[7:8]).prediction)
    assert (together == people.approved[:3000]).mean() == pytest.approx(
        trained.summary["test_accuracy"]
    )


def test_unseen_and_missing_cells_have_a_result_but_an_unseen_group_does_not(trained):
    rows = pd.DataFrame({"income": [np.inf, 1, None], "age": None, "job": "judge", "team": "a"})
    assert fairpriv_jax.predict(trained.model, rows).prediction[:2].tolist() == ["yes", "no"]
    with pytest.raises(InputError, match="'c'"):
        fairpriv_jax.predict(trained.model, rows.assign(team="c"))


def test_a_version_1_file_opens_and_predicts(request):
    path = request.path.with_name("model_v1.json")
    rows = pd.DataFrame({"hours": [10, 30, 30, 30], "job": [*"xxxy"], "team": [*"aabb"]})
    assert fairpriv_jax.predict(path, rows).prediction.tolist() == ["no", "yes", "no", "yes"]
    assert json.loads(Model.from_json(path.read_text()).to_json()) == json.loads(path.read_text())


def test_a_damaged_or_newer_file_is_refused(trained):
    text = trained.model.to_json()
    narrower = replace(trained.model.layout, columns=trained.model.layout.columns[:1])
    for broken in text[:500], "[]", replace(trained.model, layout=narrower).to_json():
        with pytest.raises(InputError, match="damaged"):
            Model.from_json(broken)
    with pytest.raises(InputError, match="upgrade"):
        Model.from_json(text.replace('"version": 1', '"version": 2'))


def test_encoding_by_hand():
    columns = [Numeric("n", (0.0, 10.0, 30.0)), Categorical("c", ("x", "y"))]
    values = {"n": np.array([5, 99, np.nan]), "c": Coded(np.array([1, 0, -1]), ("new", "y"))}
    expected = [
        [0.5, 0.5, 0, -0.5, 0, 0, 1, 0],
        [0, 0, 1, 1, 0, 0, 0, 1],
        [0, 0, 0, 0, 1, 0, 0, 1],
    ]
    np.testing.assert_array_equal(pipeline.encode(columns, values), expected)


@pytest.mark.parametrize(("centre", "spread"), [(2010, 8), (-73.9, 0.3), (0, 1e-4), (5e9, 1e9)])
def test_the_survey_finds_a_column_at_any_scale(centre, spread):
    values = {"x": np.random.default_rng(0).normal(centre, spread, 20_000)}
    (column,) = pipeline.survey(
        jax.random.key(0), [Numeric("x")], values, mechanism=Mechanism(30.0, steps=3), delta=1e-6
    )
    assert np.histogram(values["x"], [-np.inf, *column.knots, np.inf])[0].max() < 0.4 * 20_000
