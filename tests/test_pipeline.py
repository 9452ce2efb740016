import json
import re
from dataclasses import replace
from importlib import import_module

import jax
import numpy as np
import pandas as pd
import pytest

import fairpriv_jax
from fairpriv_jax import InputError, fairness, pipeline, privacy
from fairpriv_jax.pipeline import Categorical, Coded, Model, Numeric
from fairpriv_jax.pipeline.features import choose_basis
from fairpriv_jax.privacy import Mechanism, account
from fairpriv_jax.scorecard import Scorecard

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def trained(people, roles):
    return fairpriv_jax.train(people, test=people[:3000], seed=1, **roles)


def test_the_model_is_accurate_and_fair(trained):
    assert trained.summary["test_accuracy"] > trained.summary["majority_accuracy"] + 0.2
    assert trained.summary["test_gap"] < 0.07


@pytest.mark.parametrize("options", [{}, {"group_blind": True, "reweigh": True}, {"repair": 0.5}])
def test_the_noise_that_is_drawn_adds_up_to_the_stated_budget(people, roles, monkeypatch, options):
    """Spies on every release as it runs, and composes them without the plan."""
    spent = []

    def note(counts, noise):
        histograms = np.sum(counts) / len(people)
        spent.append(Mechanism(float(noise / histograms**0.5)))

    def spy_counts(key, counts, mechanism):
        jax.debug.callback(note, counts, mechanism.noise_multiplier)
        return privacy.release_counts(key, counts, mechanism)

    def spy_training(*arguments, mechanism, **keywords):
        jax.debug.callback(spent.append, mechanism)
        return privacy.dp_sgd(*arguments, mechanism=mechanism, **keywords)

    for module in "surveying", "features", "evidence":
        monkeypatch.setattr(
            import_module(f"{pipeline.__name__}.{module}"), "release_counts", spy_counts
        )
    monkeypatch.setattr(import_module("fairpriv_jax.pipeline.fit"), "dp_sgd", spy_training)
    people = people[
        : 11_000 + len(options)
    ]  # a shape of its own, so that nothing compiled is shared with a spy
    statement = fairpriv_jax.train(people, test=people[:3000], **roles, **options).model.statement
    jax.effects_barrier()
    assert 0.99 < statement.epsilon <= 1
    assert 0.97 < account(spent, delta=0.8 * statement.delta) / statement.epsilon < 1.003

    charged = [entry.detail for entry in statement.stages if entry.status == "charged"]
    stated = [Mechanism(*map(float, re.findall(r"\d[\d.e-]*", text)[:3])) for text in charged]
    assert account(stated, delta=0.8 * statement.delta) == pytest.approx(
        statement.epsilon, rel=1e-4
    )


def test_the_statement_lists_what_is_public_and_what_is_not_covered(trained):
    statement = trained.model.statement
    text = {
        status: " ".join(e.stage + e.detail for e in statement.stages if e.status == status)
        for status in ("public", "not covered")
    }
    for fact in "count of training rows", "column names and kinds", "label values", "group names":
        assert fact in text["public"]
    for gap in "validation figures", "Choosing among runs":
        assert gap in text["not covered"]
    for term in (
        "one person must be one row",
        "added or removed",
        "needs each row's group",
        "Threefry",
    ):
        assert term in " ".join(statement.terms)


@pytest.mark.parametrize("seed", range(3))
def test_a_scorecard_clips_as_a_dense_model_on_the_same_features_does(seed):
    generator = np.random.default_rng(seed)
    columns = [
        Numeric("n", pipeline.knots_between(0, 9)),
        Categorical("c", ("x", "y")),
        Numeric("e", ()),
    ]
    numbers = generator.choice([0, 1.7, np.nan, 99, *generator.uniform(0, 9, 9)], 200)
    values = {
        "n": numbers,
        "c": Coded(generator.integers(-1, 2, 200), ("x", "y")),
        "e": numbers[::-1],
    }
    places, labels = pipeline.encode(columns, values), generator.integers(0, 2, 200)
    counts = pipeline.count_places(columns, places)
    noise = Mechanism([0.1, 5.0, 500.0][seed])
    basis = choose_basis(KEY, columns, counts, mechanism=noise, rows=200, signal=1e3, intervals=256)
    model = Scorecard((258, 3, 2), basis)
    weights = generator.normal(size=len(basis.centre)).astype("f")
    dense = jax.jit(jax.jacobian(lambda w: model.apply({"params": {"coefficients": w}}, places)))(
        weights
    )[:, 0]
    np.testing.assert_allclose(model.squared_norms(places), (dense**2).sum(1), rtol=1e-5)
    padded = Scorecard((258, 9, 258), pipeline.padded_basis(basis, model.sizes, (258, 9, 258)))
    spread = np.insert(weights, -1, np.ones(len(padded.basis.centre) - len(weights)))
    np.testing.assert_allclose(padded.squared_norms(places), (dense**2).sum(1), rtol=1e-5)
    np.testing.assert_allclose(
        padded.apply({"params": {"coefficients": spread}}, places)[:, 0], dense @ weights, atol=1e-5
    )
    each = np.asarray((jax.nn.sigmoid(dense @ weights) - labels)[:, None] * dense)
    ours = privacy.clipped_gradient_sum(
        model,
        privacy.logistic_loss,
        {"coefficients": weights},
        places,
        labels,
        mask=np.ones(200, bool),
        max_grad_norm=0.3,
    )
    expected = np.minimum(1, 0.3 / np.linalg.norm(each, axis=1)) @ each
    np.testing.assert_allclose(ours["coefficients"], expected, atol=1e-4)


def test_one_outlandish_row_shows_nowhere_in_the_model(people, roles):
    canary = {"income": 1e9, "age": 4321, "job": "astronaut", "team": "a", "approved": "yes"}
    table = pd.concat([people[1:], pd.DataFrame([canary])])
    model = fairpriv_jax.train(table, test=people[:3000], seed=2, **roles).model
    income, age, job = model.layout.columns
    assert "astronaut" not in model.to_json()
    assert job.categories == ("clerk", "nurse", "pilot")
    assert max(income.knots) < 1e6
    assert max(age.knots) <= 256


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
    training = fairpriv_jax.train(table, test=table, columns="level,code", seed=0, **roles)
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


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_of_each_version_opens_and_predicts(request, version):
    path = request.path.with_name(f"model_v{version}.json")
    rows = pd.DataFrame({"hours": [10, 30, 30, 30], "job": [*"xxxy"], "team": [*"aabb"]})
    assert fairpriv_jax.predict(path, rows).prediction.tolist() == ["no", "yes", "no", "yes"]
    current = json.loads(path.with_name("model_v2.json").read_text())
    current["layout"].setdefault("decimal", None)
    assert json.loads(Model.from_json(path.read_text()).to_json()) == current


def test_a_damaged_or_newer_file_is_refused(trained):
    text = trained.model.to_json()
    narrower = replace(trained.model.layout, columns=trained.model.layout.columns[:1])
    for broken in text[:500], "[]", replace(trained.model, layout=narrower).to_json():
        with pytest.raises(InputError, match="damaged"):
            Model.from_json(broken)
    with pytest.raises(InputError, match="upgrade"):
        Model.from_json(text.replace('"version": 2', '"version": 3'))


def test_encoding_by_hand():
    columns = [Numeric("n", (0.0, 10.0, 30.0)), Categorical("c", ("x", "y"))]
    values = {"n": np.array([5, 99, np.nan]), "c": Coded(np.array([1, 0, -1]), ("new", "y"))}
    expected = [[0.5, 1], [2, np.nan], [np.nan, np.nan]]
    np.testing.assert_array_equal(pipeline.encode(columns, values), expected)


@pytest.mark.parametrize(("centre", "spread"), [(2010, 8), (-73.9, 0.3), (0, 1e-4), (5e9, 1e9)])
def test_the_survey_finds_a_column_at_any_scale(centre, spread):
    values = {"x": np.random.default_rng(0).normal(centre, spread, 20_000)}
    cost = pipeline.SurveyCost(Mechanism(30.0, steps=3), Mechanism(1.0, steps=0), 0.0)
    (column,) = pipeline.survey(KEY, [Numeric("x")], values, cost)
    assert np.histogram(values["x"], [-np.inf, *column.knots, np.inf])[0].max() < 0.05 * 20_000


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_model_decides_as_the_compiled_classifier_does(seed):
    generator, rows = np.random.default_rng(seed), 2000
    columns = (
        Numeric("x", pipeline.knots_between(0, 9)),
        pipeline.Categorical("c", ("a", "b")),
        Numeric("blind", ()),
        Numeric("y", (1.0, 2.0, 5.0)),
    )
    layout = pipeline.Layout("label", (0, 1), "group", ("p", "q", "r"), columns)
    structure = pipeline.Structure.of(layout)
    remapping = fairness.Remapping(
        np.tile(np.linspace(0, 256, 9), (2, 1)), generator.uniform(-5, 260, (2, 3, 9))
    )
    rule = fairness.Thresholds(generator.normal(0, 0.3, 3), np.ones(3, bool))
    table = generator.normal(size=sum(structure.sizes))
    classifier = pipeline.Classifier(structure, (remapping,), table, np.array(0.1), rule)
    model = pipeline.Model(layout, classifier, pipeline.Statement(1.0, 1e-5, (), ()), False)
    numbers = generator.uniform(-1, 10, (3, rows))
    numbers[generator.random((3, rows)) < 0.1] = np.nan
    values = dict(zip(("x", "blind", "y"), numbers, strict=True))
    values["c"] = pipeline.Coded(generator.integers(-1, 3, rows), ("a", "b", "z"))
    groups = generator.integers(0, 3, rows)
    expected = classifier.decide(pipeline.encode(columns, values), groups)
    saved = pipeline.Released.from_json(model.to_json())
    assert (saved.decide(values, groups) != expected).sum() <= 1
    assert 0.01 < expected.mean() < 0.99
