"""Only what the user typed, the header and accounted noisy releases reach `release/`."""

import functools
import inspect
import json
import math
import re
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from dp_accounting.pld import privacy_loss_distribution as pld
from pyarrow import parquet

import fairpriv_jax
from fairpriv_jax import InputError, networks, privacy
from fairpriv_jax.model import Numeric
from fairpriv_jax.pipeline import descent, evidence, facts, fit, ledger
from fairpriv_jax.privacy import dp_sgd
from fairpriv_jax.privacy.discrete import ROUNDING_VARIANCE
from fairpriv_jax.privacy.noise import tail_delta
from fairpriv_jax.workflows import run, train

ORDINARY = {"income": "31000", "age": "40", "job": "clerk", "team": "a", "approved": "yes"}
ADDED = {
    "an ordinary row": {},
    "a new group": {"team": "Zoroastrian"},
    "a missing group": {"team": None},
    "a group in capitals": {"team": "A"},
    "a label in capitals": {"approved": "YES"},
    "a new category": {"job": "astronaut"},
    "a category in capitals": {"job": "CLERK"},
    "an outlier": {"income": "1e12", "age": "-4321"},
    "a fraction among integers": {"age": "40.5"},
    "a date": {"job": "2020-01-31"},
    "blank cells": {"income": None, "age": None, "job": None},
    "the only number of a column": {"spare": "7"},
    "the only word of a column": {"spare": "leukaemia"},
    "a constant column's second value": {"country": "Tuvalu"},
    "a word among identifiers": {"case_no": "none yet"},
}
REFUSED = {
    "should hold numbers": {"age": "forty"},
    "decimal mark is unclear": {"age": "40,5"},
    "identifier 'case_no' repeats": {"case_no": "100007"},
    "two values": {"approved": "maybe"},
}
SETTINGS = {  # the table's options, the learner's, and the rows that the added person has
    "rows": ({}, {}, 1),
    "people": ({"person": "case_no"}, {}, 2000),
    "a network": ({}, {"model": networks.MLP((8,)), "epochs": 3}, 1),
}


@pytest.fixture(scope="module")
def released(people, roles):
    """For one seed after another, the values at each place in the file, with this row added."""
    table = people[:4000].astype(str).assign(spare=None, country="Peru")
    table["case_no"] = (100_000 + table.index).astype(str)
    usual = ORDINARY | {"country": "Peru", "case_no": "999999"}

    def values(row, seeds=12, setting="rows"):
        said, learning, each = SETTINGS[setting]
        frame = pd.concat([table, table[:1000].assign(age="50")]) if said else table
        frame = frame if row is None else pd.concat([frame, pd.DataFrame([usual | row] * each)])
        loaded = fairpriv_jax.data.load(frame.reset_index(drop=True), **roles, **said)
        plan = train.make_plan(train.TrainOptions(**learning))
        for seed in range(seeds):
            model, _ = train.fit_model(run.Part(loaded, np.arange(len(frame))), plan, seed, {})
            yield dict(leaves(json.loads(model.to_json())))

    return values


def leaves(entry, path=()):
    """Sentences are split, so that a number in one is compared as a number."""
    if isinstance(entry, dict | list):
        yield (*path, "size"), len(entry)
        for key, part in entry.items() if isinstance(entry, dict) else enumerate(entry):
            yield from leaves(part, (*path, key))
    elif isinstance(entry, str):
        for index, part in enumerate(re.split(r"(\d+\.?\d*(?:e-\d+)?)", entry)):
            yield (*path, index), float(part) if index % 2 else part
    else:
        yield path, entry


def giveaways(first, second):
    """Places at which the two tables' models have no value, or no range of numbers, in common."""

    def apart(ours, theirs):
        if all(type(value) in (int, float) for value in ours + theirs):
            return max(ours) < min(theirs) or max(theirs) < min(ours)
        return not set(ours) & set(theirs)

    def at(models, place):
        return [model.get(place, "absent") for model in models]

    seen = []
    for model in second:
        seen.append(model)
        places = [p for p in set().union(*first, *seen) if apart(at(first, p), at(seen, p))]
        if not places:
            break
    return places


@pytest.fixture(scope="module")
def without(released):
    return functools.cache(lambda setting: list(released(None, setting=setting)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ADDED)
@pytest.mark.parametrize("setting", SETTINGS)
def test_no_part_of_the_release_tells_neighbouring_tables_apart(released, without, setting, kind):
    assert giveaways(without(setting), released(ADDED[kind], setting=setting)) == []


@pytest.mark.parametrize("cause", REFUSED)
def test_a_row_that_would_change_how_others_are_read_releases_nothing(released, cause):
    with pytest.raises(InputError, match=cause):
        next(released(REFUSED[cause]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "name", "fault", "kind"),
    [
        (ledger, "_count_noise", lambda *_: 0, "an ordinary row"),
        (facts, "common_names", lambda _, own: [c.folded().names for c in own], "a new group"),
        (
            facts,
            "_label_values",
            lambda _, own, __: [json.loads(min(o)) for o in own],
            "a label in capitals",
        ),
    ],
)
def test_that_comparison_finds_a_leak(released, monkeypatch, module, name, fault, kind):
    monkeypatch.setattr(module, name, fault)
    found = giveaways(list(released(None, 4)), released(ADDED[kind], 4))
    assert {place[0] for place in found} & {"statement", "layout"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"group_blind": True, "reweigh": True},
        {"repair": 0.5, "after": "reject-option", "model": networks.MLP((8,)), "epochs": 3},
    ],
    ids=["default", "blind", "repaired network"],
)
def test_the_noise_that_is_drawn_adds_up_to_the_stated_budget(people, roles, monkeypatch, options):
    """Watches each release as it runs, and composes them without the ledger."""
    precisions, laplace, steps = [], [], []
    release_counts, count = ledger.Allowance.release, evidence.NoisyEvidence.count
    draw, discrete_laplace = ledger.discrete_gaussian, ledger.discrete_laplace

    def on_the_host(self, histograms, share=1.0, *, unit=1):
        def drawn(stream, std, shape):
            assert all(own.sum() <= unit * len(people) for own in histograms)
            precisions.append(len(histograms) * (unit / std) ** 2)
            return draw(stream, std, shape)

        with monkeypatch.context() as patch:
            patch.setattr(ledger, "discrete_gaussian", drawn)
            return release_counts(self, histograms, share, unit=unit)

    def in_a_stage(self, cell, shape, *, share=1.0):
        noisy, std = count(self, cell, shape, share=share)
        exact = self._exact.histograms(cell, shape)
        jax.debug.callback(note, noisy, exact, std)
        return noisy, std

    def note(noisy, exact, std):
        assert 0.05 < np.std(np.append(noisy - exact, [std, -std])) / std < 3
        precisions.append(round(exact.sum() / len(people)) / (std**2 - ROUNDING_VARIANCE))

    def training(*arguments, mechanism, **keywords):
        jax.debug.callback(lambda own: steps.append(jax.tree.map(float, own)), mechanism)
        return dp_sgd(*arguments, mechanism=mechanism, **keywords)

    def counting(stream, scale, shape):
        laplace.append(1 / scale)
        return discrete_laplace(stream, scale, shape)

    monkeypatch.setattr(ledger.Allowance, "release", on_the_host)
    monkeypatch.setattr(ledger, "discrete_laplace", counting)
    monkeypatch.setattr(evidence.NoisyEvidence, "count", in_a_stage)
    monkeypatch.setattr(descent, "dp_sgd", training)
    # New functions, so that no program with these spies is used again, nor an old one here.
    for name in "trained", "train_blind", "_fit_stage", "_fit_before":
        monkeypatch.setattr(
            fit, name, jax.jit(functools.partial(inspect.unwrap(getattr(fit, name))))
        )
    statement = fairpriv_jax.train(people, test=people, **roles, **options).model.statement
    jax.effects_barrier()

    each = {"value_discretization_interval": 1e-3}
    ((noise, rate),) = {(mechanism.noise_multiplier, mechanism.sample_rate) for mechanism in steps}
    total = sum(round(mechanism.steps) for mechanism in steps)
    sampled = pld.from_gaussian_mechanism(noise, sampling_prob=rate, **each).self_compose(total)
    counts = pld.from_gaussian_mechanism(math.fsum(precisions) ** -0.5, **each)
    naming = sum(charge.delta for charge in statement.ledger)
    spent = sampled.compose(counts).get_epsilon_for_delta(statement.delta - naming) + sum(laplace)
    assert 0.99 < statement.epsilon <= 1
    assert 0.95 < spent / statement.epsilon < 1.01


@pytest.fixture(scope="module")
def trained(people, roles):
    return fairpriv_jax.train(people, test=people[:3000], seed=1, **roles)


def test_the_statement_is_its_ledger_and_says_what_it_leaves_out(trained):
    statement = trained.model.statement
    naming = sum(charge.delta for charge in statement.ledger)
    gaussian = privacy.account(ledger.mechanisms(statement.ledger), delta=statement.delta - naming)
    assert statement.epsilon == gaussian + statement.ledger[0].epsilon
    stages = {entry.stage: entry.status for entry in statement.stages}
    assert [stages[charge.stage] for charge in statement.ledger] == ["charged"] * 10
    assert stages["Figures and reports"] == stages["Choosing among runs"] == "not covered"
    for term in "one person must be one row", "added or removed", "ChaCha20", "from a seed":
        assert term in " ".join(statement.terms)


def test_declaring_a_fact_saves_its_charge(people, roles):
    declared = {"negative": "no", "groups": "a,b", "categorical": "job", "columns": "job"}
    model = fairpriv_jax.train(people, test=people[:3000], decimal=".", **roles, **declared).model
    assert [charge.stage for charge in model.statement.ledger] == [
        "Count of people",
        "Bounds and categories",
        "Feature scales",
        "After training: GroupThresholds",
        "Calibration",
        "Training",
    ]


def test_delta_follows_the_noisy_count_and_not_the_rows():
    deltas = {ledger.Ledger(privacy.secret_key(seed), 50_000, 1.0, None).delta for seed in range(9)}
    assert deltas == {1e-5, 1e-6}


@pytest.mark.parametrize(("sample_rate", "steps"), [(1.0, 1), (0.002, 2500)])
def test_the_noises_cut_tail_is_negligible_at_the_largest_epsilon(sample_rate, steps):
    largest = ledger.Ledger(privacy.secret_key(0), 8_000_000, 50.0, 1e-9)
    assert tail_delta(largest.spend_the_rest("Training", sample_rate, steps), 10**7) < 1e-13


def test_an_allowance_cannot_be_overspent():
    allowance = ledger.Ledger(privacy.secret_key(0), 1000, 1.0, None).reserve("A stage", 0.1)
    allowance.noise((2,), share=0.7)
    with pytest.raises(InputError, match=r"0\.3 left"):
        allowance.noise((2,), share=0.4)


def test_test_rows_change_nothing_that_is_fitted(trained, people, roles):
    other = people[:3000].assign(income=1.0, job="judge", approved="no", team="c")
    again = fairpriv_jax.train(people, test=other, seed=1, **roles)
    assert again.model.to_json() == trained.model.to_json()


def test_two_unseeded_models_differ(people, roles):
    first, second = (fairpriv_jax.train(people, test=people[:3000], **roles) for _ in range(2))
    assert first.model.to_json() != second.model.to_json()
    assert "seed" not in first.model.to_json()


def test_a_rare_group_is_pooled_in_the_model_and_shown_in_the_report(people, roles):
    table = people.assign(team=people.team.mask(people.index < 3, "Zed").mask(people.index == 9))
    training = fairpriv_jax.train(table, test=table, seed=0, **roles)
    assert "zed" not in training.model.to_json().lower()
    pooled = training.groups.set_index("group").pooled.to_dict()
    assert pooled == {"Zed": True, "a": False, "b": False, "(unknown)": True}
    assert "pools 'Zed'" in repr(training)


def test_one_row_cannot_set_the_mark_of_a_column_that_only_noise_makes_numeric(people, roles):
    table = people[:4000].astype({"age": str}).assign(claim_no=lambda t: t.index + 1000)
    table["claim_no"] = table.claim_no.map("{:,}".format)
    table.loc[0, "age"] = "41,5"
    loaded, rows = fairpriv_jax.data.load(table, columns="age", **roles), np.arange(4000)
    assert loaded.mark_support(loaded.layout.columns, rows) is None
    assert loaded.mark_support([Numeric("age"), Numeric("claim_no")], rows) == 1


def test_one_null_does_not_round_a_parquet_files_other_codes(people, roles, tmp_path):
    codes = [None, *(20_240_000_000_000_001 + 4 * (people.index[1:] % 2))]
    rows = pa.Table.from_pandas(people).append_column("plan", pa.array(codes))
    parquet.write_table(rows.replace_schema_metadata(), tmp_path / "rows.parquet")
    table = fairpriv_jax.data.load(tmp_path / "rows.parquet", categorical="plan", **roles)
    assert table.rows.values["plan"].names == ("20240000000000001", "20240000000000005")


@pytest.mark.parametrize("kind", [bool, object])
def test_a_true_or_false_label_keeps_its_type(people, roles, kind):
    table = people.assign(approved=(people.approved == "yes").astype(kind))
    model = fairpriv_jax.train(table, test=table, **roles | {"positive": "TRUE"}).model
    assert json.dumps(model.layout.label_values) == "[false, true]"


def test_a_group_blind_model_names_no_group(people, roles):
    table = people.replace({"team": {"a": "amber"}})
    model = fairpriv_jax.train(table, test=table, group_blind=True, **roles).model
    assert "amber" not in model.to_json()


def test_a_table_prepared_across_rows_gets_no_epsilon(people, roles):
    table = fairpriv_jax.data.load(people, **roles)
    frame = table.frame.copy()
    frame.attrs[train.ACROSS_ROWS] = "Its columns were scaled by their ranges."
    summary = fairpriv_jax.train(replace(table, frame=frame), test=people[:3000]).summary
    assert summary["epsilon"] is None
    assert 0.99 < summary["training_epsilon"] <= 1


def test_a_clusters_hosts_share_nothing_that_decides_the_models_noise(people, roles, monkeypatch):
    """Two runs whose hosts are sent the same values still differ."""
    monkeypatch.setattr(run, "from_leader", np.ones_like)
    first, second = (fairpriv_jax.train(people, **roles) for _ in range(2))
    assert first.summary["majority_accuracy"] == second.summary["majority_accuracy"]
    assert first.model.to_json() != second.model.to_json()
