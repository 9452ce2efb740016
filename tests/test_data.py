import gzip

import numpy as np
import pandas as pd
import pytest

from fairpriv_jax import InputError, data
from fairpriv_jax.data.files import to_csv, write_text
from fairpriv_jax.pipeline import Categorical, Numeric


def assert_same_rows(found, expected):
    np.testing.assert_array_equal(found.rows.labels, expected.rows.labels)
    np.testing.assert_array_equal(found.rows.groups, expected.rows.groups)
    for ours, theirs in zip(found.rows.values.values(), expected.rows.values.values(), strict=True):
        np.testing.assert_array_equal(
            getattr(ours, "codes", ours), getattr(theirs, "codes", theirs)
        )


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
        ("packed.csv.gz", lambda t: gzip.compress(t.encode())),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_frame(people, roles, tmp_path, name, saved):
    (tmp_path / name).write_bytes(saved(people[:200].to_csv(index=False)))
    assert_same_rows(data.load(tmp_path / name, **roles), data.load(people[:200], **roles))


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"label": "aproved"}, "Did you mean 'approved'"),
        (lambda t: t, {"positive": "Yes"}, "its values are 'no', 'yes'"),
        (lambda t: t, {"group": None}, "--group"),
        (lambda t: t.assign(approved=t.approved + ["", "."] * 100), {}, "'yes', 'yes.'"),
        (lambda t: t.assign(team="a"), {}, "2 to 32 values, but has 1"),
        (lambda t: t.assign(team=t.team.mask(t.index < 3)), {}, "'team' is empty or NA in 3 rows"),
        (lambda t: t.assign(age=t.age.astype(str) + ",5"), {}, "'age' should hold numbers"),
        (lambda t: t.assign(age=["old", *t.age[1:]]), {}, "'old'"),
        (lambda t: t.rename(columns={"age": "income"}), {}, "2 columns are named 'income'"),
        (lambda t: t[:0], {}, "0 rows"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(people, roles, tmp_path, change, options, message):
    change(people[:200]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        data.load(tmp_path / "t.csv", **roles | options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "Empty"),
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


def test_text_is_not_written_as_a_formula():
    frame = pd.DataFrame({"name": ["=1+1", "@x", "-2+3", "-1", "+", ">50K"]})
    assert to_csv(frame).split() == ["name", "'=1+1", "'@x", "'-2+3", "-1", "+", ">50K"]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "f", "old")
    with pytest.raises(UnicodeError):
        write_text(tmp_path / "f", "new \ud800")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_one_rows_spelling_of_the_label_is_not_kept(people, roles):
    labels = people.approved.map({"yes": "1", "no": "0"})
    labels[labels.eq("1").idxmax()] = "1.0000"
    table = data.load(people.assign(approved=labels), **roles | {"positive": 1})
    assert table.layout.label_values == ("0", "1")
