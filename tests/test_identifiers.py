import hashlib
import uuid
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from fairpriv_jax.data.identifiers import repeating_identifiers

ROWS = 3_000
SYLLABLES = ["an", "bo", "cir", "da", "el", "fu", "gor", "hi", "ja", "ko", "lin", "mu"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(cells, name="x7", groups=None):
    """Whether the column is a hit, which must be the same as the text of a file."""
    rng = np.random.default_rng(1)
    groups = rng.integers(2, size=len(cells)) if groups is None else groups
    frame = pd.DataFrame({name: cells, "score": rng.normal(size=len(cells))})
    hits = repeating_identifiers(frame, frame.columns, groups)
    assert hits in ([], [str(name)])
    assert repeating_identifiers(frame.astype(str), frame.columns, groups) == hits
    return bool(hits)


def hits_in(frame, group):
    groups = pd.factorize(frame[group].mask(frame[group] == "?"))[0]
    return repeating_identifiers(frame, frame.columns.drop(group), groups)


def read(path, sep=","):
    return pd.read_csv(path, sep=sep, dtype=str, keep_default_na=False)


def word(number):
    return "".join(SYLLABLES[number // 12**place % 12] for place in range(3)).title()


def sparse(rng, people, low, high):
    return low + rng.choice(high - low, people, replace=False)


IDENTIFIERS = {
    "counter": lambda rng, n: np.arange(n),
    "sparse": lambda rng, n: sparse(rng, n, 10**8, 10**9),
    "long": lambda rng, n: sparse(rng, n, 3 * 10**17, 4 * 10**17),
    "code": lambda rng, n: [f"P{i:05}" for i in range(1, n + 1)],
    "dated code": lambda rng, n: [f"E-2021-{i:04}" for i in range(n)],
    "signed hash": lambda rng, n: rng.integers(-(2**63), 2**63, n),
    "uuid": lambda rng, n: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(n)],
    "hash": lambda rng, n: [hashlib.sha256(rng.bytes(8)).hexdigest() for _ in range(n)],
    "address": lambda rng, n: [f"p{i}@example.org" for i in range(n)],
    "phone": lambda rng, n: [
        f"(555) {i // 10**4}-{i % 10**4:04}" for i in sparse(rng, n, 0, 10**7)
    ],
    "ssn": lambda rng, n: [f"{i // 100:03}-{i % 100:02}-4821" for i in sparse(rng, n, 0, 10**5)],
    "name": lambda rng, n: [f"{word(i)} {word(i // 1728)}" for i in sparse(rng, n, 0, 10**6)],
}


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_an_identifier_is_found_only_if_it_repeats(kind, rng):
    people = list(IDENTIFIERS[kind](rng, ROWS))
    assert not found(people)
    assert found([*people, people[0]])
    assert found(rng.permutation(people * 2))
    assert found(np.repeat(people[:200], 2))
    assert not found([*people, *["", " ", "?", "NA", "unknown", "-1", "0", None] * 9])


@pytest.mark.parametrize("kind", IDENTIFIERS)
def test_people_with_hundreds_of_rows(kind, rng):
    who = rng.integers(40, size=8_000)
    people = np.array(IDENTIFIERS[kind](rng, 40))
    assert found(people[who], groups=rng.integers(2, size=40)[who])


@pytest.mark.parametrize(
    "cells",
    [
        lambda rng: rng.choice(sparse(rng, 230, 0, 10**6), 400),
        lambda rng: np.resize(sparse(rng, 399, 0, 10**8), 400),
        lambda rng: np.repeat(np.arange(1, 31), rng.integers(100, 300, 30)),
        lambda rng: rng.permutation(np.repeat(np.arange(1, 151), 100)),
        lambda rng: rng.permutation(np.repeat(np.arange(1, 1001), rng.geometric(0.5, 1000))),
        lambda rng: rng.permutation(np.repeat(np.arange(150_000), 2)),
    ],
)
def test_numbers_that_chance_does_not_explain(cells, rng):
    assert found(cells(rng))


@pytest.mark.parametrize("name", ["patient_id", "subject", "user", "CustomerNo", "userid", "ID"])
def test_a_header_is_enough_for_ten_people(name, rng):
    assert found(rng.integers(1, 11, 500), name)
    assert found([word(i) for i in rng.integers(10, size=500)], name)
    assert found(rng.integers(1, 11, 500) + 20210100, name)  # these could be dates
    assert not found([*map(str, range(1, 500)), "withheld", "withheld"], name)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("region_id", range(9)),
        ("store_id", range(800)),
        ("paid", range(900)),
        ("income_per_person", range(900)),
        ("user", np.arange(1, 900) / 7),
        ("customer", ["new", "old", "lapsed"]),
        ("subject", ["Art", "Maths", "Music", "French", "Physics", "Drama", "Latin"]),
        ("sku", [f"A{i:05}" for i in range(900)]),
    ],
)
def test_headers_that_name_no_person(name, values, rng):
    assert not found(rng.choice(values, ROWS), name)


def moments(rng, n):
    return pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n) * 86_413, "s")


ORDINARY = {
    "small amount": lambda rng, n: rng.integers(1_000, size=n),
    "large amount": lambda rng, n: rng.integers(10**6, size=n),
    "skewed amount": lambda rng, n: rng.lognormal(11, 1, n).astype(int),
    "pay scale": lambda rng, n: rng.choice(rng.lognormal(11, 1, 80).astype(int), n),
    "salary": lambda rng, n: rng.integers(40, 400, n) * 500,
    "price": lambda rng, n: rng.integers(2_000, size=n) + 0.99,
    "year": lambda rng, n: 1980 + np.arange(n) % 40,
    "date": lambda rng, n: moments(rng, n).strftime("%Y-%m-%d"),
    "date as a number": lambda rng, n: moments(rng, n).strftime("%Y%m%d").astype(int),
    "time": lambda rng, n: moments(rng, n),
    "unix time": lambda rng, n: moments(rng, n).as_unit("s").astype(int),
    "text": lambda rng, n: [f"Asked about {word(i)} again" for i in rng.integers(999, size=n)],
    "kind": lambda rng, n: [f"kind {i}" for i in rng.integers(300, size=n)],
    "category": lambda rng, n: [f"c{i % 200:03}" for i in range(n)],
    "job": lambda rng, n: [f"{word(i)} Officer" for i in rng.integers(300, size=n)],
    "band": lambda rng, n: [f"{i}0000-{i}9999" for i in rng.integers(1, 30, n)],
    "postcode": lambda rng, n: rng.choice(sparse(rng, 700, 10**4, 10**5), n),
}


@pytest.mark.parametrize("kind", ORDINARY)
@pytest.mark.parametrize("rows", [400, 10_000])
def test_ordinary_columns_are_no_hits(kind, rows, rng):
    assert not found(ORDINARY[kind](rng, rows))


def test_a_group_made_from_a_column_does_not_make_it_an_identifier(rng):
    age = rng.integers(18, 90, ROWS)
    assert not found(age, groups=age // 25)


def test_copied_rows_are_no_evidence(rng):
    table = pd.DataFrame({"x": rng.integers(10**6, size=300), "team": rng.integers(2, size=300)})
    assert hits_in(pd.concat([table] * 10), "team") == ["x"]  # nothing shows these to be copies
    table["score"] = rng.normal(size=300)
    assert hits_in(pd.concat([table] * 10), "team") == []
    assert hits_in(pd.concat([table.assign(y=range(300))] * 10), "team") == ["y"]


@pytest.mark.parametrize(
    "dtype", [float, "Int64", "category", object, pd.StringDtype("python"), "int64[pyarrow]"]
)
def test_any_dtype(dtype, rng):
    people = pd.Series([*sparse(rng, 300, 10**10, 10**11), None, None], dtype=float)
    assert not found(people.astype(dtype), 7)
    assert found(pd.concat([people, people[:1]], ignore_index=True).astype(dtype), 7)


def test_odd_cells_and_frames():
    odd = pd.DataFrame({"user": [*range(1, 50), " 7 ", [1], b"\xff", 10**30]})
    assert repeating_identifiers(odd, ["user"], np.zeros(len(odd), int)) == ["user"]
    assert not found([None] * 50, "user")
    assert not found([], "user")
    frame = pd.DataFrame({"user": np.arange(100) // 2})
    assert repeating_identifiers(frame, ["user"], np.full(100, -1)) == ["user"]
    assert repeating_identifiers(frame, [], np.full(100, -1)) == []


@pytest.mark.parametrize(
    ("group", "rows"),
    [("sex", None), ("race", None), ("sex", 2_000), ("race", 2_000), ("sex", 500_000)],
)
def test_adult_has_none(group, rows):
    adult = read(files("fairpriv_jax") / "data/builtin/adult.csv.gz")
    adult = adult.sample(rows, replace=True, random_state=0) if rows else adult
    assert hits_in(adult, group) == []
    assert hits_in(adult[:50_000].sort_values(group, kind="stable"), group) == []


@pytest.mark.parametrize(
    ("path", "sep", "group", "people"),
    [
        ("../cases/repeated-people.csv", ",", "team", ["member_nbr"]),
        ("../cases/addresses.csv", ",", "team", ["contact"]),
        ("tables/diabetes.csv.gz", ",", "race", ["patient_nbr"]),
        ("tables/cardio.csv.gz", ";", "gender", []),
        ("meps/meps21.csv.gz", ",", "RACE", []),
        ("hsls/hsls.csv.gz", ",", "racebin", []),
        ("user-files/bank-additional-full.csv.gz", ";", "marital", []),
        ("user-files/communities_with_header.csv", ",", "fold", []),
    ],
)
def test_real_tables_under_any_header(shared, path, sep, group, people):
    frame = read(shared / path, sep)
    assert hits_in(frame, group) == people
    opaque = {name: f"x{place}" for place, name in enumerate(frame)}
    assert hits_in(frame.rename(columns=opaque), opaque[group]) == [opaque[p] for p in people]


def panel(rng, people, who):
    """Each person keeps a sex, an age, a town and a degree, while their reading varies."""
    kept = {"sex": 2, "x1": 60, "x2": 25, "x3": 4}
    frame = pd.DataFrame({name: rng.integers(n, size=people)[who] for name, n in kept.items()})
    return frame.assign(x4=rng.normal(size=len(who)))


SHAPELESS = {
    "short": lambda rng, n: sparse(rng, n, 1, 5 * n),
    "skewed": lambda rng, n: rng.permutation(np.cumsum(1 + np.arange(n) // 50)),
    "round": lambda rng, n: 100 * sparse(rng, n, 1, 5 * n),
    "decimal": lambda rng, n: sparse(rng, n, 1, 10**5) / 1000,
    "like a date": lambda rng, n: 1_500_000_000 + sparse(rng, n, 0, 10**8),
    "a birthday": lambda rng, n: np.datetime64("1950") + sparse(rng, n, 0, 20_000).astype("m8[D]"),
    "odd text": lambda rng, n: [f"{word(i)} #{i}/b (c)" for i in range(n)],
}


@pytest.mark.parametrize("kind", SHAPELESS)
@pytest.mark.parametrize("name", ["x7", "score"])
@pytest.mark.parametrize(("people", "repeats"), [(1000, 12), (30, 3000)])
def test_people_are_found_by_the_traits_that_they_keep(kind, name, people, repeats, rng):
    who = rng.permutation(np.append(np.arange(people), rng.integers(people, size=repeats)))
    cells, frame = np.array(SHAPELESS[kind](rng, people))[who], panel(rng, people, who)
    assert hits_in(frame.assign(**{name: cells}), "sex") == [name]
    assert hits_in(frame.assign(**{name: cells}).astype(str), "sex") == [name]
    assert hits_in(frame.assign(**{name: cells}).drop_duplicates(name), "sex") == []


def test_a_common_placeholder_and_numbering_by_group_hide_no_one(rng):
    who = rng.integers(500, size=900)
    frame = panel(rng, 500, who)
    frame["x7"] = frame.sex * 4000 + sparse(rng, 500, 1, 3000)[who]
    frame.loc[rng.random(900) < 0.3, "x7"] = 7
    assert hits_in(frame, "sex") == ["x7"]


def test_a_category_that_settles_the_group_is_no_person(rng):
    place = rng.integers(60, size=9_000)
    frame = pd.DataFrame({"x1": rng.random(60)[place], "x2": rng.random(9_000), "zone": place % 5})
    assert hits_in(frame, "zone") == []


def test_columns_that_follow_from_one_another_are_no_people(rng):
    age, day = rng.integers(18, 90, ROWS), rng.integers(300, size=ROWS)
    ages = {"band": age // 25, "x1": age, "x2": 2020 - age, "x3": age**2, "x4": np.log(age)}
    assert hits_in(pd.DataFrame(ages | {"x5": rng.random(ROWS)}), "band") == []
    weather = {f"x{i}": rng.random(300)[day] for i in range(4)}
    assert (
        hits_in(pd.DataFrame(weather | {"sex": rng.integers(2, size=ROWS), "x5": age}), "sex") == []
    )
