from dataclasses import dataclass

import jax
import numpy as np
import pytest
from aif360.algorithms.postprocessing import CalibratedEqOddsPostprocessing
from aif360.algorithms.preprocessing import DisparateImpactRemover

import fairpriv_jax
from fairpriv_jax import InputError, data, fairness, pipeline, privacy


@pytest.fixture
def train(people, roles):
    return lambda **options: fairpriv_jax.train(people, test=people, seed=3, **roles, **options)


def statuses(training):
    return {entry.stage: entry.status for entry in training.model.statement.stages}


def test_repair_is_charged_narrows_the_gap_and_survives_reloading(train, people, tmp_path):
    loose = train(repair=1.0, after=PlainRule())
    assert loose.summary["test_gap"] < 0.04
    training = train(repair=0.6, after="reject-option")
    assert statuses(training)["Before training: Repair"] == "charged"
    assert training.summary["test_gap"] < 0.06
    training.save(tmp_path)
    together = fairpriv_jax.predict(training.model, people)
    assert together.equals(fairpriv_jax.predict(tmp_path, people))
    assert together[7:8].equals(fairpriv_jax.predict(tmp_path, people[7:8]))


def test_group_blind_training_meets_another_metric(train, people):
    free, limited = (train(group_blind=True, metric="opportunity", max_gap=g) for g in (1.0, 0.05))
    assert limited.summary["test_gap"] < 0.065 < 0.1 < free.summary["test_gap"]
    assert limited.summary["beats_majority"]
    rows = people.drop(columns="team")
    assert fairpriv_jax.predict(limited.model, rows).equals(
        fairpriv_jax.predict(limited.model, people)
    )


def test_reweighing_narrows_the_gap_despite_clipping(people, roles):
    proxy = people.assign(side=people.team)
    plain, weighted = (
        fairpriv_jax.train(
            proxy, test=proxy, seed=0, group_blind=True, max_gap=1.0, reweigh=on, **roles
        )
        for on in (False, True)
    )
    assert weighted.summary["test_gap"] < plain.summary["test_gap"] - 0.07


@dataclass
class PlainRule:
    """A stage that is no pytree, and is its own fitted rule."""

    reads_rows = False

    def fit(self, evidence):
        return self

    def decide(self, logits, groups):
        return np.asarray(logits) > 0


def test_aif360s_stages_run_and_void_the_guarantee(train, tmp_path):
    odds = CalibratedEqOddsPostprocessing([{"team": 0}], [{"team": 1}], seed=0)
    training = train(
        before=[data.AIF360Preprocessor(DisparateImpactRemover())],
        after=data.AIF360Postprocessor(odds),
    )
    assert statuses(training)["Before training: AIF360Preprocessor"] == "not covered"
    assert statuses(training)["After training: AIF360Postprocessor"] == "not covered"
    assert training.summary["epsilon"] is None
    assert "NOT PRIVATE" in repr(training)
    assert training.summary["test_gap"] < 0.12
    assert training.summary["beats_majority"]
    with pytest.raises(InputError, match="cannot be saved"):
        training.save(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="AIF360Postprocessor"):
        train(after=odds)
    with pytest.raises(InputError, match="group-blind"):
        train(before=[fairness.Repair()], group_blind=True)


@pytest.mark.parametrize(
    "options", [{"repair": 1.0, "after": "reject-option"}, {"group_blind": True}]
)
def test_tied_scores_keep_the_limit_and_a_table_without_numbers_saves(
    people, roles, options, tmp_path
):
    levels = (people.income // 12_000).clip(upper=5).astype(int).astype(str)
    table = people[["team", "approved", "job"]].assign(level="L" + levels)
    for seed in range(4):
        training = fairpriv_jax.train(table, test=table, seed=seed, **roles, **options)
        assert training.summary["test_gap"] < 0.075
    training.save(tmp_path)
    assert fairpriv_jax.predict(tmp_path, table).equals(fairpriv_jax.predict(training.model, table))


def test_a_group_too_small_for_the_limit_is_named(people, roles):
    table = people.assign(team=np.where(people.index < 30, "c", people.team))
    training = fairpriv_jax.train(table, test=people, seed=0, **roles)
    assert training.summary["unsupported_groups"] == ["c"] == training.summary["unmeasured_groups"]
    assert "too few rows in 'c'" in repr(training)


def test_the_audit_finds_no_more_than_the_stated_epsilon():
    assert max(pipeline.audit(jax.random.key(0), epsilon=1.0).values()) <= 1.0


def unclipped(*arguments, mechanism, max_grad_norm, **options):
    same_noise = privacy.Mechanism(
        mechanism.noise_multiplier / 1e3, mechanism.sample_rate, mechanism.steps
    )
    return privacy.dp_sgd(
        *arguments, mechanism=same_noise, max_grad_norm=1e3 * max_grad_norm, **options
    )


def quarter_noise(*arguments, mechanism, **options):
    quiet = privacy.Mechanism(
        mechanism.noise_multiplier / 4, mechanism.sample_rate, mechanism.steps
    )
    return privacy.dp_sgd(*arguments, mechanism=quiet, **options)


def bounds_from_the_data(key, columns, mechanism):
    return [(column.min(), column.max() + 1) for column in columns]


def names_from_the_data(key, columns, mechanism, delta):
    return [tuple(np.array(c.names)[c.counts() > 0]) for c in columns]


@pytest.mark.parametrize(
    ("function", "name", "fault", "part"),
    [
        (pipeline.fit_classifier, "dp_sgd", unclipped, "scores"),
        (pipeline.fit_classifier, "dp_sgd", quarter_noise, "scores"),
        (pipeline.survey, "_knots", bounds_from_the_data, "bounds"),
        (pipeline.survey, "_categories", names_from_the_data, "categories"),
    ],
)
def test_the_audit_catches_a_planted_fault(monkeypatch, function, name, fault, part):
    monkeypatch.setitem(function.__globals__, name, fault)
    # Each seed gives tables of its own shape, so no fault is compiled into another test.
    found = pipeline.audit(jax.random.key(len(fault.__name__)), epsilon=1.0, parts=[part])
    assert found[part] > 1.0


@pytest.mark.parametrize("epsilon", [0.0, 1.0, 2.5])
def test_the_bound_is_valid_and_nearly_tight_for_randomised_response(epsilon):
    generator = np.random.default_rng(0)
    included = generator.random(50_000) < 0.5
    told = included ^ (generator.random(50_000) < 1 / (1 + np.exp(epsilon)))
    assert epsilon - 0.1 <= privacy.epsilon_lower_bound(told, included, delta=1e-9) <= epsilon
