"""MEPS panel 21, in the rows and columns of AIF360's `MEPSDataset21`."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from fairpriv_jax.data.builtin.download import Published
from fairpriv_jax.data.reading import read_frame

_SUFFIXES = {
    "53": "REGION ACTDTY HONRDC RTHLTH MNHLTH CHBRON JTPAIN PREGNT WLKLIM ACTLIM SOCLIM "
    "COGLIM EMPST",
    "53X": "AGE MARRY FTSTU",
    "16": "POVCAT INSCOV",
    "": "SEX HIBPDX CHDDX ANGIDX MIDX OHRTDX STRKDX EMPHDX CHOLDX CANCERDX DIABDX ARTHDX ARTHTYPE "
    "ASTHDX ADHDADDX DFHEAR42 DFSEE42 ADSMOK42 PHQ242",
}
_ANSWERS = {name + suffix: name for suffix, names in _SUFFIXES.items() for name in names.split()}
_SCORES = ["PCS42", "MCS42", "K6SUM42"]
_VISITS = ["OBTOTV16", "OPTOTV16", "ERTOT16", "IPNGTD16", "HHTOTD16"]
_CODED = [*_ANSWERS.values(), "RACE", "UTILIZATION"]
_CHECKSUM = "49c0890ca425dd8c306c8e25bc0c68b06733f276d5b8b6e64471ad42fcf7ba36"


def prepare(path: Path) -> pd.DataFrame:
    """From HC-192 as SAS XPORT or a table, or from a table that is already prepared."""
    if path.suffix.lower() in (".zip", ".ssp", ".xpt"):
        raw = pd.read_sas(path, format="xport")
    else:
        raw, _ = read_frame(path)
    if "UTILIZATION" in raw:
        return raw[_CODED + _SCORES]
    needed = [*_ANSWERS, *_SCORES, *_VISITS, "PANEL", "EDUCYR", "HIDEG", "HISPANX", "RACEV2X"]
    # pandas reads XPORT's zero as a tiny number.
    raw = raw[needed].astype(float).round(6).rename(columns=_ANSWERS)
    # −1 is "does not apply", and lower codes are refusals and the like.
    answered = raw[[*_ANSWERS.values(), "EDUCYR", "HIDEG"]].drop(columns="SEX").ge(-1).all(axis=1)
    in_scope = raw[["REGION", "AGE", "MARRY", "ASTHDX"]].ge(0).all(axis=1) & (raw.PANEL == 21)
    raw = raw[answered & in_scope].reset_index(drop=True)
    table = raw.assign(
        RACE=(raw.HISPANX == 2) & (raw.RACEV2X == 1), UTILIZATION=raw[_VISITS].sum(axis=1) >= 10
    )
    return table[_CODED].astype(int).join(table[_SCORES])


def checksum(frame: pd.DataFrame) -> str:
    """Of the coded columns, whatever the order of the rows."""
    codes = frame[_CODED].to_numpy(float).astype(np.int8)
    return hashlib.sha256(codes[np.lexsort(codes.T)].tobytes()).hexdigest()


MEPS = Published(
    terms="MEPS HC-192 is from AHRQ, for statistical reporting and analysis only, with no attempt "
    "to identify anyone; its data use agreement is in the file's documentation at meps.ahrq.gov.",
    url="https://meps.ahrq.gov/mepsweb/data_files/pufs",
    files={"h192ssp.zip": None},
    prepare=prepare,
    is_intact=lambda frame: checksum(frame) == _CHECKSUM,
)
