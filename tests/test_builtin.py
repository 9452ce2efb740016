import gzip
import hashlib
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sklearn.decomposition import PCA

from fairpriv_jax import data, train
from fairpriv_jax.data import builtin
from fairpriv_jax.data.builtin import hsls, meps


@pytest.fixture
def mirror(tmp_path):
    """A folder, and the URL that serves it."""
    (folder := tmp_path / "served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def trust(monkeypatch, name, folder):
    """Takes the made-up files for the published ones."""
    files = {p.name: hashlib.sha256(p.read_bytes()).hexdigest() for p in folder.iterdir()}
    monkeypatch.setitem(builtin.DOWNLOADS, name, replace(builtin.DOWNLOADS[name], files=files))


@pytest.mark.slow
def test_mnist_downloads_once_and_only_with_its_checksums(fairpriv, mirror, monkeypatch):
    (folder, url), generator = mirror, np.random.default_rng(0)
    digits = generator.integers(0, 10, 600, np.uint8)
    images = (generator.random((600, 2)) * [1, 0.4] @ generator.random((2, 784)) * 180).astype("u1")
    for part, rows in ("train", slice(400)), ("t10k", slice(400, None)):
        for kind, size, array in ("images-idx3", 16, images), ("labels-idx1", 8, digits):
            packed = gzip.compress(bytes(size) + array[rows].tobytes())
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(packed)
    command = f"fetch mnist --mirror {url}"
    assert "LeCun" in fairpriv(command)[2]
    assert "does not match" in fairpriv(f"{command} --accept-terms")[2]
    assert "fairpriv fetch mnist" in fairpriv("train mnist")[2]

    trust(monkeypatch, "mnist", folder)
    assert fairpriv(f"{command} --accept-terms")[0] == 0
    for path in folder.iterdir():
        path.unlink()
    assert fairpriv(f"{command} --accept-terms")[0] == 0
    table, used = data.load("mnist"), np.isin(digits, [0, 2, 3, 7])
    assert "no ε covers" in table.frame.attrs[builtin.ACROSS_ROWS]
    rows = table.rows
    np.testing.assert_array_equal(
        np.array([[0, 2], [3, 7]])[rows.groups, rows.labels], digits[used]
    )
    expected = PCA(2, svd_solver="full").fit_transform(images / 255)[used]
    np.testing.assert_allclose(np.abs([*rows.values.values()]).T, np.abs(expected), atol=1e-3)


def test_hsls_is_prepared_from_the_publishers_zip(mirror, monkeypatch):
    (folder, url), generator = mirror, np.random.default_rng(0)
    columns = [
        "X1MTHID",
        "X1MTHUTI",
        "X1MTHEFF",
        "X1FAMINCOME",
        "X1SCHOOLBEL",
        "X1TXMSCR",
        "STU_ID",
    ]
    raw = pd.DataFrame(generator.normal(size=(202, 7)), columns=columns)
    raw["X1RACE"] = generator.integers(1, 9, 202)
    raw.loc[200, "X1RACE"], raw.loc[201, "X1TXMSCR"], raw.loc[0, "X1MTHID"] = -9, -8, -7
    with zipfile.ZipFile(folder / next(iter(builtin.DOWNLOADS["hsls"].files)), "w") as archive:
        archive.writestr("hsls_17_student_pets_sr_v1_0.csv", raw.to_csv(index=False))
    trust(monkeypatch, "hsls", folder)
    data.fetch("hsls", accept_terms=True, mirror=url)
    rows, kept = data.load("hsls").rows, raw[:200]
    np.testing.assert_array_equal(rows.groups, kept.X1RACE.isin([2, 8]))
    np.testing.assert_array_equal(rows.labels, kept.X1TXMSCR.rank() > 100)
    identity = rows.values["X1MTHID"]
    assert (np.isnan(identity[0]), identity[1:].min(), identity[1:].max()) == (True, 0, 1)


@pytest.mark.slow
def test_a_table_prepared_across_rows_has_no_epsilon(tmp_path):
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.random((12_000, 7)), columns=hsls._PREPARED).round()
    frame.to_csv(tmp_path / "hsls.csv", index=False)
    table = data.load("hsls", path=tmp_path / "hsls.csv")
    part = data.load(table.frame[5:], schema="hsls")
    assert table.notes == part.notes == (hsls.HSLS.across_rows,)
    summary = train(part, seed=0).summary
    assert summary["epsilon"] is None
    assert 0.9 < summary["training_epsilon"] <= 1
    assert not data.load("adult").frame.attrs.get(builtin.ACROSS_ROWS)


def test_meps_keeps_the_rows_that_aif360_keeps(fairpriv, mirror, monkeypatch, tmp_path):
    from aif360.datasets.meps_dataset_panel21_fy2016 import default_preprocessing

    (folder, url), generator = mirror, np.random.default_rng(0)
    names = [*meps._ANSWERS, *meps._SCORES, *meps._VISITS, "EDUCYR", "HIDEG", "HISPANX", "RACEV2X"]
    codes = generator.choice(
        [-8, -1, 0, 1, 2, 5], (600, len(names)), p=[0.01, 0.04, 0.1, 0.3, 0.3, 0.25]
    )
    raw = pd.DataFrame(codes, columns=names, dtype=float).assign(PANEL=[20, 21, 21] * 200)
    pyreadstat.write_xport(raw, tmp_path / "h192.ssp", file_format_version=5)
    with zipfile.ZipFile(folder / "h192ssp.zip", "w") as archive:
        archive.write(tmp_path / "h192.ssp", "h192.ssp")
    ours = meps.prepare(folder / "h192ssp.zip")
    theirs = default_preprocessing(raw.copy()).assign(RACE=lambda frame: frame.RACE == "White")
    np.testing.assert_array_equal(ours, theirs[ours.columns].astype(float))

    command = f"fetch meps --accept-terms --mirror {url}"
    assert "expected checksum" in fairpriv(command)[2]
    monkeypatch.setattr(meps, "_CHECKSUM", meps.checksum(ours[::-1]))
    assert fairpriv(command)[0] == 0
    table = data.load("meps")
    assert len(table.rows) == len(theirs) > 100

    # Each row is prepared by itself, so ε covers the table.
    assert builtin.ACROSS_ROWS not in table.frame.attrs
    halves = []
    for half in raw[:300], raw[300:]:
        half.to_parquet(tmp_path / "half.parquet")
        halves.append(meps.prepare(tmp_path / "half.parquet"))
    np.testing.assert_array_equal(pd.concat(halves), ours)


@pytest.mark.slow
def test_local_copies_give_the_papers_tables(shared):
    table = data.load("meps", path=shared / "meps")
    rates = pd.Series(table.rows.labels).groupby(table.rows.groups).mean()
    assert (len(table.rows), round(np.ptp(rates), 3)) == (15_675, 0.139)
    assert data.to_aif360(table).features.shape[1] == 138
    assert meps.MEPS.is_intact(table.frame)
    assert data.load("hsls", path=shared / "hsls/hsls.csv.gz").rows.labels.mean() == 0.5
    data.fetch("mnist", path=shared / "mnist")
    assert len(data.load("mnist").rows) == 6903 + 6990 + 7141 + 7293  # of the digits 0, 2, 3, 7
