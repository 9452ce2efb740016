"""HSLS:09, in the Chernoff paper's five columns, each scaled to lie from 0 to 1."""

import zipfile
from pathlib import Path

import pandas as pd

from fairpriv_jax.data.builtin.download import Published

_FEATURES = ["X1MTHID", "X1MTHUTI", "X1MTHEFF", "X1FAMINCOME", "X1SCHOOLBEL"]
_PREPARED = [*_FEATURES, "racebin", "gradebin"]
_WANTED = {*_PREPARED, "X1RACE", "X1TXMSCR"}
_STUDENTS = "hsls_17_student_pets_sr_v1_0.csv"
_ASIAN, _WHITE = 2, 8


def prepare(path: Path) -> pd.DataFrame:
    """From NCES's zip, its student file of numeric codes, or a CSV that is already prepared."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            members = {Path(name).name.lower(): name for name in archive.namelist()}
            raw = pd.read_csv(archive.open(members[_STUDENTS]), usecols=_WANTED.__contains__)
    else:
        raw = pd.read_csv(path, usecols=_WANTED.__contains__)
    if "gradebin" in raw:
        return raw[_PREPARED].astype({"racebin": int, "gradebin": int})
    raw = raw.mask(raw <= -7).dropna(subset=["X1RACE", "X1TXMSCR"], ignore_index=True)
    features = raw[_FEATURES] - raw[_FEATURES].min()
    return (features / features.max()).assign(
        racebin=raw.X1RACE.isin([_ASIAN, _WHITE]).astype(int),
        gradebin=raw.X1TXMSCR.gt(raw.X1TXMSCR.median()).astype(int),
    )


HSLS = Published(
    terms="HSLS:09 (297 MB) is from NCES, for statistical purposes only, with no attempt to "
    "identify anyone; its data usage agreement is at nces.ed.gov.",
    url="https://nces.ed.gov/EDAT/Data/Zip",
    files={
        "HSLS_2017_PETS_SR_v1_0_CSV_Datasets.zip": (
            "770b2e64d509d8ed82f2ed1cf2a6983ebed969058f982e4cd22e12f4738e8639"
        )
    },
    prepare=prepare,
    across_rows="HSLS's scaling and median grade come from all rows, and no ε covers them.",
)
