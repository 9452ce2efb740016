import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairpriv_jax import InputError, data, predict, train
from fairpriv_jax.data import limits
from fairpriv_jax.data.numbers import as_numbers
from fairpriv_jax.data.writing import to_csv, write_text


def assert_same_rows(found, expected):
    np.testing.assert_array_equal(found.rows.labels, expected.rows.labels)
    np.testing.assert_array_equal(found.rows.groups, expected.rows.groups)
    for ours, theirs in zip(found.rows.values.values(), expected.rows.values.values(), strict=True):
        np.testing.assert_array_equal(
            getattr(ours, "codes", ours), getattr(theirs, "codes", theirs)
        )


@pytest.mark.parametrize(
    ("name", "saved"),
    [
        ("tabs.tsv", lambda t: t.replace(",", "\t").encode()),
        ("excel.csv", lambda t: t.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig")),
        ("padded.csv", lambda t: t.replace(",", " , ").encode()),
        (
            "quoted.csv",
            lambda t: "\n".join(f'"{row}"' for row in t.split()).replace(",", '","').encode(),
        ),
        ("cased.csv", lambda t: t.replace("team,approved", "Team,APPROVED").encode()),
        ("gaps.csv", lambda t: ("\n" + t + "\n,,,,\n").encode()),
        ("upper.csv", lambda t: t.replace("yes", "YES", 3).replace(",a,", ",A,", 3).encode()),
        ("title.csv", lambda t: ("Loans, by team\n\n" + t).encode("utf-8-sig")),
        ("sheet.csv", lambda t: ("Loans,,,,\n,,,,\n" + t).replace(",", ";").encode()),
        ("german.csv", lambda t: t.replace(",", ";").replace(".", ",").encode()),
        ("packed.tsv.gz", lambda t: gzip.compress(t.replace(",", "\t").encode())),
        ("packed.csv.gz", lambda t: gzip.compress(t.encode())),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_frame(people, roles, tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved(people[:200].to_csv(index=False)))
    assert_same_rows(data.load(tmp_path / name, **roles), data.load(people[:200], **roles))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n", "is empty"),
        ("a,b\n1,2".encode("utf-16"), "not UTF-8"),
        (b"a," * 2001, "limit is 2,000"),
        ("é,b\n".encode("latin-1"), "UTF8"),
        (b"a,b\n1,2,3\n", "Row #2"),
        (b"a,b\n1\n", "got 1"),
        (b'a,b\n1,"x\n2,y\n3,"z\n', "Row 2 .* quote"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(roles, tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        data.load(tmp_path / "t.csv", **roles)


def test_text_is_not_written_as_a_formula():
    frame = pd.DataFrame({"name": ["=1+1", "@x", "-2+3", "-1", "+", ">50K"]})
    assert to_csv(frame).split() == ["name", "'=1+1", "'@x", "'-2+3", "-1", "+", ">50K"]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "f", "old")
    with pytest.raises(UnicodeError):
        write_text(tmp_path / "f", "new \ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_parquet_and_excel_read_like_the_frame(people, roles, tmp_path, suffix):
    frame, path = (
        people[:200].assign(age=people.age.mask(people.age < 25)),
        tmp_path / f"t.{suffix}",
    )
    if suffix == "xlsx":
        frame.to_excel(path, index=False, startrow=2, startcol=1, na_rep="?")
    else:
        frame.set_index("team").to_parquet(path)
    assert_same_rows(data.load(path, **roles), data.load(frame, **roles))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="Cannot read"):
        data.load(path, **roles)


def test_rows_left_out_are_counted(people, roles, tmp_path):
    (tmp_path / "t.csv").write_text("Loans\n" + people[:200].to_csv(index=False) + ",,,,\n" * 3)
    title, empty = data.load(tmp_path / "t.csv", **roles).notes
    assert ("row 2" in title, empty) == (True, "Empty rows left out: 3.")


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1,5", "1.234,5", "1,234", "?"], None, [1.5, 1234.5, 1.234, np.nan]),
        (["1.5", "1,234", " 1'000 ", "NA"], None, [1.5, 1234, 1000, np.nan]),
        (["−2,5", "1\u202f000,25"], None, [-2.5, 1000.25]),
        (["1,234", "2.000"], ",", [1.234, 2000]),
        ([1.234, "2,5"], None, [1.234, 2.5]),
        (["1,234", "7"], None, "unclear"),
        (["1,5", "1.234"], None, "unclear"),
        (["1.5"], ",", "should hold numbers"),
    ],
)
def test_a_number_is_read_under_one_decimal_mark_or_refused(cells, decimal, expected):
    columns = [pd.Series(cells, name="x")]
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            as_numbers(columns, decimal)
    else:
        np.testing.assert_array_equal(as_numbers(columns, decimal)["x"], expected)


def test_one_more_row_never_changes_what_other_cells_mean():
    cells, generator = (
        ["1", "1,234", "1.234", "1,5", "1.5", "1.234,5", "1,234.5"],
        np.random.default_rng(0),
    )
    compared = 0
    for _ in range(150):
        frame = pd.DataFrame(
            generator.choice(cells, (2, 2), p=[0.4] + [0.1] * 6), columns=["a", "b"]
        )
        try:
            fewer, more = (as_numbers([part.a, part.b]) for part in (frame[:1], frame))
        except InputError:
            continue
        compared += 1
        assert all(fewer[name][0] == more[name][0] for name in "ab")
    assert compared > 30


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_CELLS"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_past_a_limit_is_refused(people, roles, tmp_path, monkeypatch, limit, suffix):
    monkeypatch.setattr(limits, limit, len(people) - 1)
    getattr(people, f"to_{suffix}")(tmp_path / f"t.{suffix}", index=False)
    with pytest.raises(InputError, match="limit of 11,999"):
        data.load(tmp_path / f"t.{suffix}", **roles)


def test_public_files_are_read_as_pandas_reads_them(shared):
    for name, label, group in (
        ("bank-additional-full.csv.gz", "y", "marital"),
        ("student-por.csv", "higher", "sex"),
    ):
        path = shared / "user-files" / name
        table, expected = (
            data.load(path, label=label, positive="yes", group=group),
            pd.read_csv(path, sep=";"),
        )
        assert len(table.layout.columns) == expected.shape[1] - 2
        for column in expected.select_dtypes("number"):
            np.testing.assert_allclose(table.rows.values[column], expected[column])
    with pytest.raises(InputError, match="must have two values"):
        data.load(shared / "user-files/communities_with_header.csv", label="ViolentCrimesPerPop")


@pytest.mark.slow
def test_points_beside_semicolons_need_the_mark_and_the_model_keeps_it(people, roles, tmp_path):
    path = tmp_path / "t.csv"
    people.assign(income=people.income.map("{:,.0f}".format).str.replace(",", ".")).to_csv(
        path, sep=";", index=False
    )
    with pytest.raises(InputError, match="decimal mark is unclear"):
        data.load(path, **roles)
    train(path, **roles, decimal=",", seed=0).save(tmp_path)
    assert predict(tmp_path, path).equals(predict(tmp_path, people))


def test_line_breaks_in_quotes_and_spaces_before_them_are_read(tmp_path):
    rows = '1, "a",0,"Flat 1, 2 High St,\nLeeds, UK"\n "2",b,1,here\n' * 50
    (tmp_path / "t.csv").write_text('Title\n"age\n(years)", "g",y,home\n' + rows)
    table = data.load(tmp_path / "t.csv", label="y", positive=1, group="g")
    assert table.layout.group_names == ("a", "b")
    np.testing.assert_array_equal(table.rows.values["age\n(years)"], [1, 2] * 50)


def test_a_space_that_does_not_break_is_a_space(people, roles):
    jobs = np.resize(["head clerk", "head\u00a0clerk", "nurse"], 200)
    table = data.load(people[:200].assign(job=jobs), **roles)
    assert table.rows.values["job"].names == ("head clerk", "nurse")


@pytest.mark.parametrize("rows", [1, 200])
@pytest.mark.parametrize("read", [data.load, data.draft_schema])
def test_a_refusal_names_the_sheets_that_were_skipped(people, roles, tmp_path, read, rows):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        people[:rows][["age", "job"]].to_excel(book, sheet_name="Read me", index=False)
        people[:5].to_excel(book, sheet_name="Loans", index=False)
    with pytest.raises(InputError, match="sheet 'Read me' was read, and not 'Loans'"):
        read(tmp_path / "t.xlsx", **roles)


@pytest.mark.parametrize(
    "columns", [["income", "age", "job", "team", "approved"], ["job", "team", "approved"]]
)
def test_a_file_with_no_header_is_refused_until_its_columns_are_named(
    people, roles, tmp_path, columns
):
    frame, path = people[:200][columns], tmp_path / "t.csv"
    frame.to_csv(path, index=False, header=False)
    first = {"label": frame.approved[0], "positive": "yes", "group": frame.team[0]}
    for source in path, pd.read_csv(path):
        for read in data.load, data.draft_schema:
            with pytest.raises(InputError, match=r"no header.*--names"):
                read(source, **first)
    assert_same_rows(data.load(path, **roles, names=",".join(columns)), data.load(frame, **roles))
    with pytest.raises(InputError, match="--names is for a file"):
        data.load(frame, **roles, names=columns)


def test_a_label_may_be_named_after_its_value_under_a_real_header(people, roles):
    frame = people[:200].rename(columns={"approved": "yes"})
    assert data.load(frame, **roles | {"label": "yes"}).layout.label_values == ("no", "yes")


@pytest.mark.parametrize("storage", ["python", "pyarrow"])
@pytest.mark.parametrize(
    "dtype", [str, object, pd.StringDtype("python"), pd.ArrowDtype(pa.string())], ids=repr
)
def test_text_reads_the_same_however_pandas_stores_it(people, roles, tmp_path, storage, dtype):
    frame = people[:300].assign(who=np.arange(300) // 2, age=people.age.mask(people.age < 25))
    expected = data.load(frame, **roles, person="who")
    text = frame.assign(income=frame.income.map("{:,.2f}".format)).to_csv(index=False) + ",,,,,\n"
    (tmp_path / "t.csv").write_text(text)
    with pd.option_context("mode.string_storage", storage):
        stored = pd.read_csv(tmp_path / "t.csv", dtype=str, na_filter=False).astype(dtype)
        for source in stored, tmp_path / "t.csv":
            table = data.load(source, **roles, person="who")
            assert_same_rows(table, expected)
            np.testing.assert_array_equal(table.rows.people, frame.who)
            assert data.load(source, **roles).repeating == ("who",)
            assert "seen: numeric" in data.draft_schema(source, **roles)
