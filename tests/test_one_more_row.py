"""No row changes how another is read, since the accounting assumes so."""

import tomllib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from fairpriv_jax import InputError, data
from fairpriv_jax.data.tallies import TypedCells
from fairpriv_jax.model import Coded

FAMILIES = [
    ["0", "1", "15", "16", "17", "-3", "+7", "007", "99999999"],
    ["100000000", "4294967297", "4294967298", "12345678901234567890", "1e9", "20200131"],
    ["1.5", ".5", "5.", "-0.0", "2.0", "1e-3", "1E400", "inf", "-Infinity", "1.234"],
    ["1", "2", "nan", "NaN", "-nan", "+nan", "nan(1)"],
    ["1,234", "1,5", "1.234", "1.234,5", "1,234.5", "1 000", "−2", "1'000"],
    ["1,234", "7"],
    ["", " ", "?", "NA", "null", "-", "."],
    ["$12", "12%", "12 kg", "EUR 5", "#DIV/0!", " 7", ' "7"', "0x1F", "１２"],
    ["2020-01-31", "31.01.2020", "12:30", "31Jan2020", "2020-01"],
    [
        "red",
        "Red",
        " red",
        "RED",
        "blue",
        "True",
        "é",
        "e\u0301",
        "a,b",
        "x\ny",
        "\x7f",
        "ann@x.org",
    ],
]
OBJECTS = [None, np.nan, 3, 2.5, -0.0, True, 10**30, pd.Timestamp("2020-01-31")]
CELLS = [cell for family in FAMILIES for cell in family] + OBJECTS


def some(generator, cells, count):
    return [cells[place] for place in generator.integers(len(cells), size=count)]


@pytest.mark.slow
def test_one_more_row_adds_at_most_one_to_one_count_of_a_tally():
    generator, moved = np.random.default_rng(0), 0
    typed = [[1, 2, 40, 10**9], [0.5, 2.0, np.nan, 1e16], [True, False], OBJECTS[-1:], CELLS]
    for family in FAMILIES + typed:
        cells = some(generator, family, 70)
        before = TypedCells.of(pd.Series(cells)).tally()  # pandas infers the type, as in a reader
        for cell in [*some(generator, CELLS, 20), *some(generator, family, 3), "word", "41", "0.5"]:
            place = generator.choice([0, 70])
            after = TypedCells.of(pd.Series([*cells[:place], cell, *cells[place:]])).tally()
            assert (after >= before).all(), (family, cell)
            assert (after - before).sum() <= 1, (family, cell)
            moved |= after - before
    assert moved.all()


def meanings(table, rows):
    """All that training reads of those rows. Names lose their case there."""

    def plain(values):
        if isinstance(values, Coded):
            return [(*values.names, "")[code].casefold() for code in values.codes]
        return list(map(repr, values))

    own, columns = table.rows[rows], table.values(table.layout.columns, rows)
    return {
        "declared": table.declared,
        "label": own.labels.tolist(),
        "group": plain(Coded(own.groups, table.layout.group_names)),
        "person": pd.factorize(own.people)[0].tolist(),
        **{name: plain(values) for name, values in columns.items()},
    }


@pytest.mark.parametrize("seed", range(len(FAMILIES)))
def test_one_more_row_is_refused_or_changes_how_no_other_is_read(tmp_path, seed):
    generator, path, schema = np.random.default_rng(seed), tmp_path / "t.csv", tmp_path / "s.toml"
    schema.write_text('[columns]\namount = "numeric"\ncode = "categorical"\n')
    options = {"label": "ok", "positive": "yes", "group": "team", "groups": "a,b", "person": "who"}
    amounts = [["1,234", "7", "2.5"], ["1.234", "7"], ["1,234", "2,5"], ["1e3", "+7", "NA"]]
    usual = {
        "amount": amounts[seed % 4],
        "code": FAMILIES[seed],
        "team": ["a", "A", "b", "n/a"],
        "ok": ["yes", "Yes", "no"],
        "who": [f"{row:03}" for row in range(999)],
    }
    odd = dict.fromkeys(usual, CELLS) | {
        "amount": [cell for family in FAMILIES[:5] for cell in family],
        "team": ["a,b", "B", "N/A", "upstairs", ""],
        "ok": ["YES", " no", "No", "maybe"],
    }
    frame = pd.DataFrame({name: some(generator, cells, 130) for name, cells in usual.items()})

    def read(frame):
        frame.to_csv(path, index=False, sep=",;\t"[seed % 3 if seed % 4 != 1 else 0])
        return data.load(path, schema=schema, **options)

    expected, compared = meanings(read(frame), np.arange(130)), 0
    changes = [{name: some(generator, cells, 1)} for name, cells in odd.items()]
    for change in [*changes, {"amount": "1,5"}, {"amount": "1.5"}, {"team": "a,b"}]:
        row = frame[:1].assign(**change)
        with suppress(InputError):
            assert meanings(read(pd.concat([row, frame])), np.arange(1, 131)) == expected, row
            compared += 1
    assert compared >= 3


def test_a_first_row_of_minus_zero_renames_no_category(people, roles):
    frame = people[:200].assign(age=[-0.0, *[0.0, 1.0] * 99, 0.0])
    assert data.load(frame, **roles, categorical="age").rows.values["age"].names == ("0", "1")


def test_no_one_row_changes_a_draft_outside_its_comments(people, roles):
    frame, options = people[:100].assign(dose=None), roles | {"groups": "a,b"}
    expected = tomllib.loads(data.draft_schema(frame, **options))
    assert expected == options | {
        "groups": ["a", "b"],
        "columns": dict.fromkeys(["income", "age", "job", "dose"], "auto"),
    }
    for cell in [*FAMILIES[-1], *CELLS[::8]]:
        row = pd.DataFrame([dict.fromkeys(frame, cell) | {"approved": "NO"}])
        assert tomllib.loads(data.draft_schema(pd.concat([row, frame]), **options)) == expected
