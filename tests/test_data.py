import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit

import fairpriv_jax
from fairpriv_jax import InputError, data
from fairpriv_jax.model import Categorical, Model, Numeric
from fairpriv_jax.pipeline.rows import Declared, Undeclared


def test_adult_is_whole_and_its_schema_fits_it():
    adult = data.load("adult")
    assert (len(adult.rows), adult.rows.labels.sum()) == (48_842, 11_687)
    assert np.bincount(adult.rows.groups).tolist() == [16_192, 32_650]
    for column in adult.layout.columns:
        values = adult.rows.values[column.name]
        if isinstance(column, Numeric):
            assert column.knots[0] <= values.min() < values.max() <= column.knots[-1]
        else:
            assert column.categories == values.names


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"label": "aproved"}, "Did you mean 'approved'"),
        (lambda t: t, {"positive": "yeah"}, "its values are 'no', 'yes'"),
        (lambda t: t, {"group": None}, "--group"),
        (lambda t: t.assign(approved=t.approved + ["", "."] * 100), {}, "'yes', 'yes.'"),
        (lambda t: t.assign(team="a"), {}, "2 to 100 values, but has 1"),
        (lambda t: t.assign(approved=t.approved.mask(t.index < 3)), {}, "empty or NA in 3 rows"),
        (lambda t: t.assign(age="$" + t.age.astype(str)), {}, "'age' should hold numbers"),
        (lambda t: t.assign(age=t.age.astype(str) + " km/h"), {}, "'age' should hold numbers"),
        (lambda t: t.assign(age="US$" + t.age.astype(str)), {}, "'age' should hold numbers"),
        (
            lambda t: t.assign(age=t.age.astype(str).where(t.index < 60, "none given")),
            {},
            "'none given'",
        ),
        (lambda t: t, {"positive": None}, "--positive.*'no', 'yes'"),
        (lambda t: t, {"label": "age", "group": None}, "must have two values"),
        (lambda t: t, {"privileged": "c"}, "its values are 'a', 'b'"),
        (lambda t: t, {"exclude": "AGEE"}, "Did you mean 'age'"),
        (lambda t: t, {"exclude": "age,job,income"}, "no column to learn from"),
        (lambda t: t, {"group": "income"}, "2 to 100 values"),
        (lambda t: t.assign(age=["old", *t.age[1:]]), {}, "'old'"),
        (lambda t: t.rename(columns={"age": "income"}), {}, "2 columns are named 'income'"),
        (lambda t: t[:0], {}, "0 rows"),
        (lambda t: t, {"negative": "yes"}, "has no value 'yes'; its values are 'no'"),
        (lambda t: t, {"groups": "c,d"}, "none of the groups 'c', 'd'; its own are 'a', 'b'"),
        (lambda t: t, {"categorical": "jobs"}, "Did you mean 'job'"),
        (lambda t: t, {"max_rows": 2}, "--max-rows needs --person"),
        (lambda t: t, {"person": "income", "max_rows": 0}, "from 1 to 256, not 0"),
        (lambda t: t, {"person": "income", "max_rows": 1.5}, "from 1 to 256, not 1.5"),
        (lambda t: t, {"person": "job"}, "names 3 people"),
        (lambda t: t, {"person": "team"}, "two roles"),
        (lambda t: t.assign(who=["n/a", *t.index[1:]]), {"person": "who"}, "whose they are"),
        (lambda t: t.assign(who=["1.2E+15", *t.index[1:]]), {"person": "who"}, "rounded"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(people, roles, tmp_path, change, options, message):
    change(people[:200]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        data.load(tmp_path / "t.csv", **roles | options)


def test_a_schema_chooses_columns_and_gives_public_facts(people, tmp_path):
    roles = 'label = "approved"\npositive = "yes"\ngroup = "team"\n[columns]\n'
    schema = tmp_path / "s.toml"
    schema.write_text(roles + 'age = { min = 0, max = 120 }\njob = ["pilot"]\nincome = "numeric"')
    age, job, income = data.load(people, schema=schema).layout.columns
    assert (age.knots[0], age.knots[-1]) == (0, 120)
    assert (job, income) == (Categorical("job", ("pilot",)), Numeric("income"))
    schema.write_text(roles + "age = { min = 5, max = 1 }")
    with pytest.raises(InputError, match="'age'"):
        data.load(people, schema=schema)


def test_numeric_labels_keep_their_type(people):
    table = people.assign(approved=((people.approved == "yes") * 1).astype("category"))
    assert data.load(table, label="approved", positive=0, group="team").layout.label_values == (
        1,
        0,
    )


def test_one_rows_spelling_of_the_label_is_not_kept(people, roles):
    labels = people.approved.map({"yes": "1", "no": "0"})
    labels[labels.eq("1").idxmax()] = "1.0000"
    table = data.load(people.assign(approved=labels), **roles | {"positive": 1})
    assert table.layout.label_values == ("0", "1")


def names(table):
    return [column.name for column in table.layout.columns]


def test_identifiers_text_and_dates_are_left_out_and_named(people, roles):
    generator, count = np.random.default_rng(1), len(people)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(generator.integers(0, 40, count), "D")
    extra = {
        "number": generator.permutation(count) + 1000,
        "account": generator.integers(10**9, 10**10, count),
        "customerID": generator.integers(0, count, count),
        "email": [f"person{i}@example.org" for i in range(count)],
        "born": days,
        "seen": days.strftime("%d.%m.%Y"),
        "stamp": days.strftime("%Y%m%d").astype(int),
        "month": days.to_period("M").astype(str) + np.where(np.arange(count) % 2, "", "-01"),
        "sas": pd.Series(days.strftime("%d%b%Y")).mask(np.arange(count) % 5 == 0, "unknown"),
        "remark": [f"late by {i} days" if i % 3 == 0 else "no comment" for i in range(count)],
        "blank": np.nan,
    }
    kept = {
        "wealth": generator.integers(0, 10**8, count),
        "region_id": np.arange(count) % 9,
        "paid": generator.integers(0, 5000, count),
        "sparse": np.where(np.arange(count) % 2, "5", "NA"),
        "band": generator.choice(["<25", "25-40", ">40"], count),
    }
    frame = people.assign(**extra, **kept)
    table = data.load(frame, **roles)
    assert names(table) == ["income", "age", "job", *kept]
    assert all(repr(name) in " ".join(table.notes) for name in extra)
    assert "'customerID' repeats" in table.notes[-1]
    assert "'customerID' repeats" in data.load(frame, **roles, columns=frame.columns[:2]).notes[-1]
    assert data.load(frame, **roles, columns="Number,job").layout.columns == (
        Numeric("number"),
        Categorical("job"),
    )


def test_options_narrow_a_schema_and_groups_cross():
    table = data.load("adult", group="sex,race", exclude=["age"], privileged="male & white")
    assert {"age", "race"}.isdisjoint(names(table))
    assert table.layout.group_names[table.privileged] == "Male & White"
    expected = table.frame.sex + " & " + table.frame.race
    assert (np.array(table.layout.group_names)[table.rows.groups] == expected).all()
    assert data.load("adult", columns=["age"]).layout.columns[0].knots[0] == 16
    assert data.load("adult", group="race").privileged is None


def test_an_unedited_draft_vouches_for_nothing_read_from_the_rows(people, roles, tmp_path):
    frame = people.rename(columns={"age": 'age "now"\n'}).assign(id=range(len(people)))
    frame.loc[0, ["income", "job"]] = 987654321, "spy\nincome = 1"
    draft = data.draft_schema(frame, **roles)
    assert "NOT PUBLIC" in draft
    assert "max = 987654321" in draft
    assert set(tomllib.loads(draft)["columns"].values()) == {"auto"}
    (tmp_path / "s.toml").write_text(draft)
    assert data.load(frame, schema=tmp_path / "s.toml").layout == data.load(frame, **roles).layout


@pytest.mark.slow
def test_a_crossed_model_reopens_and_ignores_letter_case(people, roles):
    frame = people.assign(shift=np.where(people.age % 2, "Day", "Night"))
    frame.loc[0, "job"] = frame.job[0].title()
    training = fairpriv_jax.train(frame, **roles | {"group": ["team", "shift"]}, seed=0)
    assert training.model.layout.columns[2].categories == ("clerk", "nurse", "pilot")
    reopened = Model.from_json(training.model.to_json())
    shouted = frame.assign(job=frame.job.str.upper(), shift=frame["shift"].str.upper())
    expected = fairpriv_jax.predict(training.model, frame)
    assert fairpriv_jax.predict(reopened, shouted).equals(expected)
    assert (expected.prediction == frame.approved).mean() > 0.7
    with pytest.warns(UserWarning, match="'job', 12,000 are unknown to the model"):
        fairpriv_jax.predict(reopened, frame.assign(job="17"))


def test_arrays_go_out_and_come_back(people, roles):
    x, y, groups = data.to_arrays(data.load(people, **roles))
    np.testing.assert_array_equal(x[:, 2:].argmax(1), pd.factorize(people.job, sort=True)[0])
    table = data.load((x, y, groups))
    np.testing.assert_array_equal(table.rows.labels, people.approved == "yes")
    np.testing.assert_array_equal(table.rows.values["x1"], people.age)
    assert table.layout.group_names == ("a", "b")
    with pytest.raises(InputError, match="12,000 rows"):
        data.load((x, y[1:], groups))


@pytest.mark.slow
def test_aif360_data_sets_go_out_and_come_back(people, roles):
    from aif360.metrics import BinaryLabelDatasetMetric, ClassificationMetric

    table = data.load(people, **roles, privileged="b")
    dataset = data.to_aif360(table)
    sides = {"privileged_groups": [{"team": 1}], "unprivileged_groups": [{"team": 0}]}
    rates = (people.approved == "yes").groupby(people.team).mean()
    assert BinaryLabelDatasetMetric(dataset, **sides).mean_difference() == pytest.approx(
        rates.a - rates.b
    )
    back = data.load(dataset)
    assert (back.layout.columns, back.privileged) == (table.layout.columns, 1)
    np.testing.assert_array_equal(back.rows.values["job"].codes, table.rows.values["job"].codes)

    training = fairpriv_jax.train(dataset, test=dataset, seed=0)
    predicted = data.to_aif360(dataset, fairpriv_jax.predict(training.model, dataset))
    theirs = ClassificationMetric(dataset, predicted, **sides)
    assert theirs.accuracy() == pytest.approx(training.summary["test_accuracy"])
    assert theirs.disparate_impact() == pytest.approx(training.groups.ratio_to_privileged[0], 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attributes", "group", "expected"),
    [
        (["sex"], None, ("Female", "Male")),
        (["race"], None, ("Non-white", "White")),
        (["sex", "race"], "sex", ("Female", "Male")),
        (["race", "sex"], "sex", ("Female", "Male")),
    ],
)
def test_aif360s_own_data_sets_name_the_attribute_that_was_asked_for(
    monkeypatch, attributes, group, expected
):
    from aif360.datasets import AdultDataset

    adult = pd.read_csv(Path(data.__file__).with_name("builtin") / "adult.csv.gz", nrows=300)
    # AIF360 does not ship its two files, and does not know pandas' type for text.
    adult = adult.astype(dict.fromkeys(adult.select_dtypes(exclude="number"), object))
    monkeypatch.setattr(pd, "read_csv", lambda _, names, **__: adult.set_axis(names, axis=1))
    privileged = {"sex": "Male", "race": "White"}
    dataset = AdultDataset(
        protected_attribute_names=attributes,
        privileged_classes=[[privileged[name]] for name in attributes],
        features_to_drop=["fnlwgt", *privileged.keys() - attributes],
    )
    table = data.load(dataset, group=group)
    assert table.layout.group_names == expected
    members = adult[attributes[0] if group is None else group] == expected[1]
    np.testing.assert_array_equal(table.rows.groups, np.tile(members, 2))
    assert table.privileged == (None if group else 1)


def test_a_missing_group_is_counted_and_stays_missing(people, roles):
    frame = people[:200].copy()
    frame.loc[:4, ["team", "approved"]] = [[team, "yes"] for team in ("", "?", "n/a", "-", None)]
    table = data.load(frame, **roles)
    assert (table.layout.group_names, set(table.rows.groups[:5])) == (("a", "b"), {2})
    assert "no group: 5" in table.notes[0]
    back = data.load(data.to_aif360(table))
    assert (back.layout.group_names, back.privileged) == (("a", "b"), 1)
    np.testing.assert_array_equal(back.rows.groups, table.rows.groups)
    assert data.load(frame, **roles, groups="a,b,N/A").layout.group_names == ("a", "b", "n/a")


@pytest.fixture
def visits(people):
    """Two rows for each of 150 patients."""
    return people[:300].assign(patient=[f"P{row // 2}" for row in range(300)])


@pytest.mark.parametrize("route", ["options", "schema", "draft"])
def test_what_the_user_says_is_declared_by_any_route(visits, roles, tmp_path, route):
    said = {"negative": "No", "groups": ["b", "a", "c, d"], "person": "Patient", "max_rows": 3}
    said |= roles | {"exclude": ["income"]}
    options, schema = said | {"categorical": "age"}, tmp_path / "s.toml"
    if route == "schema":
        columns = {"income": "numeric", "age": "categorical", "job": "auto"}
        schema.write_text(tomlkit.dumps(said | {"columns": columns}))
    elif route == "draft":
        schema.write_text(data.draft_schema(visits, **options))
    table = data.load(visits, **(options if route == "options" else {"schema": schema}))
    assert table.declared == Declared(
        "approved",
        ("No", "yes"),
        "team",
        ("a", "b", "c, d"),
        (Categorical("age"), Undeclared("job")),
        person="patient",
        max_rows=3,
    )
    assert table.notes == ("No row is in the declared group 'c, d'.",)
    assert table.rows.values["age"].names[0] == "18"
    np.testing.assert_array_equal(table.rows.people, np.arange(300) // 2)


def test_what_the_user_does_not_say_is_not_declared(visits, roles):
    columns = tuple(map(Undeclared, ["income", "age", "job"]))
    assert data.load(visits, **roles, person="patient").declared == Declared(
        "approved", (None, "yes"), "team", None, columns, person="patient", max_rows=4
    )


def test_a_person_is_one_whatever_their_case_padding_or_zeros(visits, roles):
    visits.loc[:5, "patient"] = ["Ann", " ann ", "007", "7.0", "70", "7a"]
    table = data.load(visits, **roles, person="patient")
    assert table.rows.people[:6].tolist() == [0, 0, 1, 1, 2, 3]


@pytest.mark.parametrize("option", ["person", "exclude", "categorical", "columns"])
def test_a_repeating_identifier_stops_a_run_until_an_option_names_it(visits, roles, option):
    with pytest.raises(InputError, match=rf"'patient' repeats.*--{option}"):
        fairpriv_jax.train(visits, **roles)
    table = data.load(visits, **roles, **{option: "patient"})
    table.require_protected()
    assert any("LESS protection" in note for note in table.notes) == (option != "person")


def test_an_unedited_draft_does_not_excuse_a_repeating_identifier(visits, roles, tmp_path):
    (tmp_path / "s.toml").write_text(data.draft_schema(visits, **roles))
    assert data.load(visits, schema=tmp_path / "s.toml").repeating == ("patient",)
