import csv
import gzip
import itertools
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fairpriv_jax import InputError
from fairpriv_jax.data import limits
from fairpriv_jax.data.reading import read_frame


@pytest.fixture
def rows(people):
    """A header and 60 rows of text, with a column of unique names."""
    frame = people[:60].astype(str)
    frame.insert(
        2, "name", ["".join(pair) for pair in itertools.product("abcdefgh", repeat=2)][:60]
    )
    return [list(frame), *frame.to_numpy().tolist()]


def joined(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows).encode()


def workbook(path, rows, others=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name in others:
        book.create_sheet(name)
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("delimiter", "end"), [(",", "\n"), (";", "\r\n"), ("\t", "\r"), ("|", "\n")]
)
@pytest.mark.parametrize(
    ("first", "last"),
    [(20, 21), (20, 22), (20, 50), (20, None), (1, 60), (59, None), (0, 9), (0, 1), (0, None)],
)
def test_stray_quotes_are_refused_by_line(rows, tmp_path, delimiter, end, first, last):
    for opening, closing in itertools.product(range(6), range(6) if last else [None]):
        spoiled = [list(row) for row in rows]
        spoiled[first][opening] = '"' + spoiled[first][opening]
        if last:
            spoiled[last][closing] += '"'
        (tmp_path / "t.csv").write_bytes(joined(spoiled, delimiter, end))
        with pytest.raises(InputError, match=rf"line {first + 1}\b") as refusal:
            read_frame(tmp_path / "t.csv")
        assert "quote" in str(refusal.value).replace(str(tmp_path), "")


def test_the_line_counts_titles_blank_lines_and_real_line_breaks(rows, tmp_path):
    rows[3][2] = '"two\nlines"'
    rows[10][2] = rows[11][2] = '"'  # ditto marks
    (tmp_path / "t.csv").write_bytes(b"Title\n\n" + joined(rows))
    with pytest.raises(InputError, match=r"Row 13 .*\(line 14\)"):
        read_frame(tmp_path / "t.csv")


def test_a_stray_quote_that_runs_into_a_quoted_cell_is_refused(rows, tmp_path):
    rows[10][2], rows[11][2] = '"tall', '"Ann"'
    (tmp_path / "t.csv").write_bytes(joined(rows))
    with pytest.raises(InputError, match="line 11"):
        read_frame(tmp_path / "t.csv")


@pytest.mark.parametrize("place", [0, 1, 3])
def test_addresses_with_any_commas_and_line_breaks_are_read(people, tmp_path, place):
    generator = np.random.default_rng(0)
    parts = ["Flat 1", "12", "High St", 'The "Oaks"', "Leeds", "UK"]

    def address():
        lines = (generator.choice(parts, generator.integers(1, 5)) for _ in range(3))
        return "\n".join(map(", ".join, itertools.islice(lines, generator.integers(2, 4))))

    frame = people[:1000][["age", "team", "approved"]].astype(str)
    frame.insert(place, "home", [address() for _ in frame.index])
    for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_ALL:
        frame.to_csv(tmp_path / "t.csv", index=False, quoting=quoting)
        pd.testing.assert_frame_equal(read_frame(tmp_path / "t.csv")[0], frame)


def test_error_cells_are_their_text_and_skipped_sheets_are_named(tmp_path):
    cells = [["pay", "age"], ["#DIV/0!", 30], [1.5, "#REF!"], [None, 4]]
    frame, (note,) = read_frame(workbook(tmp_path / "t.xlsx", cells, ["2023", "Notes"]))
    assert frame.map(repr).to_numpy().tolist() == [
        ["'#DIV/0!'", "30"],
        ["1.5", "'#REF!'"],
        ["''", "4"],
    ]
    assert "'2023', 'Notes'" in note


@pytest.mark.parametrize(
    ("start", "piece", "cause"),
    [
        (b"", b"x", "limit of 4,000,000 bytes"),
        (b"a,b\n1,", b"x", "limit of 4,000,000 bytes"),
        (b'a,b\n1,"', b"x" * 999 + b"\n", "line 2.*limit of 4,000,000 bytes"),
        (b"a,b\n" + b"1,2\n" * 99 + b'1,"', b'x,""\n', "line 101.*limit of 4,000,000 bytes"),
        (b"a,b\n" + b"1,2\n" * 99 + b"1,", b"x", "limit of 4,000,000 bytes"),
        (b"a,b\n1,", b" \n", "limit of 10,000,000 rows"),
    ],
    ids=["header", "bare", "lines", "quotes", "later", "blank"],
)
def test_a_huge_cell_is_refused_before_its_end(tmp_path, start, piece, cause):
    member = gzip.compress(piece * (10**7 // len(piece)))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(start) + member * 900)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            read_frame(tmp_path / "t.csv.gz")
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


def test_a_row_is_read_up_to_its_limit(tmp_path):
    start = b"a,b\n" + b"1,2\n" * 500_000 + b"1,"
    (tmp_path / "t.csv").write_bytes(start + b"x" * (limits.MOST_ROW_BYTES - 1))
    assert len(read_frame(tmp_path / "t.csv")[0]) == 500_001
    (tmp_path / "t.csv").write_bytes(start + b"x" * limits.MOST_ROW_BYTES)
    with pytest.raises(InputError, match="A row is past"):
        read_frame(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("t.csv.gz", "MOST_BYTES"),
        ("t.xlsx", "MOST_BYTES"),
        ("t.parquet", "MOST_BYTES"),
        ("t.parquet", "MOST_ROW_BYTES"),
    ],
)
def test_bytes_are_limited_once_uncompressed(tmp_path, monkeypatch, name, limit):
    frame, path = (
        pd.DataFrame({"a": [letter * 30_000 for letter in "xyz"], "b": 1}),
        tmp_path / name,
    )
    save = {".gz": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
    save[path.suffix](path, index=False)
    assert len(read_frame(path)[0]) == 3
    monkeypatch.setattr(limits, limit, 25_000)
    assert path.stat().st_size < 25_000
    with pytest.raises(InputError, match="limit of 25,000 bytes"):
        read_frame(path)


def test_with_names_every_row_is_data(tmp_path):
    cells = [["x", "", ""], ["1", "a", "yes"], ["2", "b", "no"]]
    (tmp_path / "t.csv").write_bytes(b"\n" + joined(cells, ";"))
    for path in tmp_path / "t.csv", workbook(tmp_path / "t.xlsx", cells):
        frame, notes = read_frame(path, ["n", "team", "ok"])
        assert (list(frame), frame.fillna("").to_numpy().tolist()) == (["n", "team", "ok"], cells)
        assert not notes
        with pytest.raises(InputError, match="3 columns, but --names gives 2"):
            read_frame(path, ["n", "team"])
    frame.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="leave out --names"):
        read_frame(tmp_path / "t.parquet", ["n", "team", "ok"])


def test_python_string_storage_reads_the_same(rows, tmp_path):
    rows[3][2] = '"two\nlines"'
    (tmp_path / "t.csv").write_bytes(joined(rows))
    with pd.option_context("mode.string_storage", "python"):
        assert read_frame(tmp_path / "t.csv")[0]["name"][2] == "two\nlines"
