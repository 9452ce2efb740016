from dataclasses import dataclass

import numpy as np
import pytest
from aif360.algorithms.postprocessing import CalibratedEqOddsPostprocessing
from aif360.algorithms.preprocessing import DisparateImpactRemover

import fairpriv_jax
from fairpriv_jax import InputError, data, fairness

pytestmark = pytest.mark.slow


@pytest.fixture
def train(people, roles):
    return lambda **options: fairpriv_jax.train(
        people, test=people, **roles, **{"seed": 3} | options
    )


def statuses(training):
    return {entry.stage: entry.status for entry in training.model.statement.stages}


def test_repair_is_charged_narrows_the_gap_and_survives_reloading(train, people, tmp_path):
    gaps = [train(repair=1.0, after=PlainRule(), seed=s).summary["test_gap"] for s in range(5)]
    assert np.mean(gaps) < 0.04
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
    training = fairpriv_jax.train(table, test=people, groups="a,b,c", seed=0, **roles)
    assert training.summary["unsupported_groups"] == ["c"] == training.summary["unmeasured_groups"]
    assert "too few rows in 'c'" in repr(training)
    assert f"about {training.summary['rows_needed']:,} training rows" in repr(training)
    assert training.summary["epsilon_needed"] is None  # 30 rows are too few without any noise


def test_the_rows_or_the_epsilon_that_are_said_to_be_needed_are_enough(people, roles):
    def summary(table, epsilon):
        options = roles | {"groups": "a,b", "negative": "no", "seed": 0}
        return fairpriv_jax.train(table, test=people, epsilon=epsilon, **options).summary

    short = summary(people[:8000], 0.08)
    assert short["unsupported_groups"]
    assert not summary(people[:8000], short["epsilon_needed"])["unsupported_groups"]
    rows = people.sample(short["rows_needed"], replace=True, random_state=0)
    assert not summary(rows, 0.08)["unsupported_groups"]
    assert summary(rows[: len(rows) // 3], 0.08)["unsupported_groups"]
