"""Finds columns in which an identifier of a person repeats.

This reads the rows exactly, so its answer may stop a run but must never shape a release.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from fairpriv_jax.data.cells import plain_text
from fairpriv_jax.data.traits import (
    FEWEST_PEOPLE,
    MANY_REPEATS,
    SCREENED_ROWS,
    SURE,
    TESTED_ROWS,
    keeper_of_traits,
    some_rows,
    trait_evidence,
)

_CATEGORIES = 500  # an ordinary category has up to a few hundred values
_CHANCE = 1e-6  # rare enough for a table with thousands of columns

_pattern = partial(re.compile, flags=re.IGNORECASE)
# These match a header's words, joined by spaces.
_PERSON = (
    "(person|pers|individual|patient|subject|subj|participant|respondent|user|member|customer|cust"
    "|client|employee|emp|worker|student|pupil|applicant|borrower|defendant|voter|driver|player)"
)
_ID = "(id|uu?id|guid|identifier|key|no|nr|nbr|num|number)"
_PERSON_ID = _pattern(
    rf"(.* )?({_PERSON} ?({_ID}|name)|ssn|mrn|e ?mail|full ?name)|p?id|uid|usubjid|dupersid"
)
_ANY_ID = _pattern(rf"(.* )?{_ID}")
_NO_PERSON = _pattern(
    r"\b(date|time|timestamp|day|week|month|year|wave|period|age|rank|percentile|row|index|unnamed"
    r"|amount|price|cost|pay|salary|wage|income|revenue|balance|weight|score|population"
    r"|zip|zipcode|post ?code|postal|fips|city|county|country|region|store|school|hospital"
    r"|product|item|sku|type|category|job|title|occupation|company|(first|last|given|sur) ?name)\b"
)
# These match cells.
_PLACEHOLDER = _pattern(r"\W*|n/?a|nan|<na>|null|none|unknown|missing|-\d{1,4}|[0 -]+|-?[9 -]{4,}")
_PERSONAL = _pattern(
    r"[^@ ]+@[^@ ]+\.\w+"  # an e-mail address
    r"|(?=.*[a-f])(?=.*\d)[\da-f{}-]{8,}|(?=.*\d[a-z])[a-z\d+/=]{16,}|-?\d{17,}"  # a UUID or a hash
    r"|[a-z]{2}\d\d ?[a-z\d]{4}[ \d]{7,}"  # an IBAN
    r"|(?=(\D*\d){9})(\+?(\(?\d+\)?[ .-]){2,}\d+|[+0(]\d[\d ()-]+)"  # a phone or insurance number
)
_MOMENT = _pattern(
    r"(19|20)\d\d[-.]?(0[1-9]|1[0-2])([-.]?(0[1-9]|[12]\d|3[01])( .*|\d{4}|\d{6})?)?"
    r"|1[2-9]\d{8}(\d{3})*"  # Unix time since 2008
)
_ANYTHING = _pattern(".*")
_WITH_DIGIT = _pattern(r"\D*\d.*")
_DECIMAL = _pattern(r"-?\d*[.,]\d+")
_INTEGER = _pattern(r"\d{1,15}")  # a float holds these exactly
_NUMBERED = _pattern(r"(.*\D|)\d+")
_LONG_CODE = _pattern(r"[a-z]+[-_]?(\d+-)?\d{5,}[a-z]?")  # categories need fewer digits
_WORDS = _pattern(r"(?=.*[a-z])[\w.-]+( [\w.-]+)?")  # a login, a code or a name
_JOB = _pattern(r"\b(manager|engineer|assistant|analyst|officer|technician|worker)s?\b")
_FULL_NAME = re.compile(r"([^\W\d_a-z][^\s\d]*,? ){1,3}[^\W\d_a-z][^\s\d]*")


def repeating_identifiers(
    frame: pd.DataFrame, candidates: Iterable[str], groups: np.ndarray
) -> list[str]:
    """The candidates that seem to name a person in several rows. A missing group is -1."""
    wanted = set(map(str, candidates))
    screened = frame.iloc[some_rows(len(frame), SCREENED_ROWS)]
    found = [
        name
        for (name, column), (_, sample) in zip(frame.items(), screened.items(), strict=True)
        if str(name) in wanted and column.dtype.kind not in "bcmM"
        if _repeats_people(frame, column, sample, groups)
    ]
    found.sort(key=lambda name: -len(set(map(str, screened[name].to_numpy().ravel()))))
    return list(dict.fromkeys(map(str, found))) or keeper_of_traits(frame, wanted, groups)


def _repeats_people(
    frame: pd.DataFrame, column: pd.Series, sample: pd.Series, groups: np.ndarray
) -> bool:
    header = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(column.name)))
    seen = Counter(plain_text(sample).to_pylist())
    values = [cell for cell in seen if len(cell) < 200 and not _PLACEHOLDER.fullmatch(cell)]
    probes = values[:: len(values) // 100 + 1]
    filled = sum(seen[cell] for cell in values)

    def mostly(test: Callable[[str], object]) -> bool:
        return sum(1 for cell in probes if test(cell)) > 0.8 * len(probes)  # allows for typos

    named = _names_people(header, values)
    if len(values) < 3 or (mostly(_MOMENT.fullmatch) and not named):
        return False
    integers = mostly(_INTEGER.fullmatch)
    ordinary = bool(_NO_PERSON.search(header))
    # Many: more values than a category has, or over fifty with under ten rows each.
    many = len(values) > min(_CATEGORIES, max(50, filled / 10))
    if named or (many and not ordinary and _ANY_ID.fullmatch(header)):
        if mostly(_DECIMAL.fullmatch):
            return False
        # Among codes, a cell without a digit is a remark such as "withheld".
        return _repeats(column, _WITH_DIGIT if mostly(_WITH_DIGIT.fullmatch) else _ANYTHING)
    if mostly(_PERSONAL.fullmatch):
        return _repeats(column, _PERSONAL)
    # Amounts are often round, whereas identifiers end in any digit.
    endings = Counter(cell[-1] for cell in values)
    if integers and max(endings.values()) > 3 + 0.3 * len(values):
        return False
    names = mostly(_FULL_NAME.fullmatch) and not any(map(_JOB.search, probes))
    if len(values) >= 5 and not ordinary:
        width = sorted(map(len, probes))[len(probes) // 2]
        # Nine digits or more, always as many, make an account number.
        if width >= 9 and mostly(lambda cell: len(cell) == width and cell.isdecimal()):
            return _repeats(column, _NUMBERED)
        if mostly(_LONG_CODE.fullmatch):
            return _repeats(column, _LONG_CODE)
        if len(values) > min(_CATEGORIES, max(50, filled / 3)) and names:
            return _repeats(column, _FULL_NAME)

    # What is left takes statistics, which cannot tell a few people from a few categories.
    if len(values) < FEWEST_PEOPLE or max(seen[cell] for cell in values) > 0.1 * filled:
        return False
    rows = some_rows(len(column), len(column) if len(values) > _CATEGORIES else TESTED_ROWS)
    cells = column if len(rows) == len(column) else column.iloc[rows]
    numbered = _NUMBERED.fullmatch(probes[len(probes) // 2])
    prefix = numbered[1] if numbered and not integers else ""
    test: Callable[[np.ndarray, np.ndarray], bool]
    if integers or (prefix and mostly(re.compile(rf"{re.escape(prefix)}\d{{1,15}}").fullmatch)):
        numbers = _numbers(cells, prefix)
        spread = np.unique(numbers[some_rows(len(numbers), SCREENED_ROWS)])
        spread = spread[spread > 0]
        # Plain numbers up to a hundred may be percentiles or ages, unless each is rare.
        several = len(values) > (_CATEGORIES if prefix else min(100, filled / 10))
        shape = _NUMBERED
        test = partial(_numbers_people, spread=spread, several=several, ordinary=ordinary)
    elif not ordinary and (names or (many and mostly(_WORDS.fullmatch))):
        places = pc.index_in(plain_text(cells), pa.array(sorted(values), pa.large_string()))
        numbers, shape, test = np.asarray(places, float), _ANYTHING, _keeps_its_group
    else:
        return False

    kept = _middle(numbers)
    if not test(numbers[kept], groups[rows[kept]]):
        return False
    # In a tiled or resampled table every column repeats, so copied rows are no evidence.
    others = frame.loc[:, frame.columns != column.name]
    kept = kept[~_copies(others, rows[kept], numbers[kept])]
    return test(numbers[kept], groups[rows[kept]]) and _repeats(column, shape)


def _names_people(header: str, values: list[str]) -> bool:
    if _PERSON_ID.fullmatch(header):
        return True
    # A bare "customer" may be one of a few sorts, and a "subject" may be taught.
    taught = any(cell.lower().startswith(("math", "history", "biology")) for cell in values)
    return len(values) > 5 and not taught and bool(_pattern(_PERSON).fullmatch(header))


def _numbers_people(
    numbers: np.ndarray, groups: np.ndarray, *, spread: np.ndarray, several: bool, ordinary: bool
) -> bool:
    """`spread` is a sorted sample of the column's distinct numbers."""
    values, counts = np.unique(numbers, return_counts=True)
    if min(len(values), len(spread)) < 12:
        return False
    # Amounts thin out towards the top, and seldom have eight digits. The bound is Kolmogorov's.
    bend = np.abs((spread - spread[0]) / np.ptp(spread) - np.linspace(0, 1, len(spread))).max()
    assigned = bend < 0.05 + 1.6 / np.sqrt(len(spread)) or spread[len(spread) // 2] >= 1e7
    # Survey weights nearly keep their group too, and it takes many repeats to see the difference.
    is_enough = assigned or len(numbers) - len(values) > MANY_REPEATS
    if is_enough and _keeps_its_group(numbers, groups):
        return True
    if ordinary or not assigned:
        return False
    if spread[-1] >= 1e5 and _repeats_beyond_chance(values, counts):  # postcodes are shorter
        return True
    in_runs = np.count_nonzero(np.diff(numbers)) < len(values) < len(numbers)
    if in_runs and values[0] % 100 <= 1 and np.ptp(values) < 1.1 * len(values):  # as 1, 1, 2, 2
        return True
    return bool(several or in_runs) and _fills_its_range(values, counts)


def _keeps_its_group(numbers: np.ndarray, groups: np.ndarray) -> bool:
    return trait_evidence(numbers, groups) > SURE


def _repeats_beyond_chance(values: np.ndarray, counts: np.ndarray) -> bool:
    """A number drawn at random is taken at most as often as the ten around it are."""
    expected = len(values) * np.mean(10 / (values[10:] - values[:-10]))
    repeated = np.count_nonzero(counts > 1)
    chance = 0.01 if values[-1] > 1e7 else _CHANCE  # few amounts are so large, so ask for less
    return bool(repeated and special.pdtrc(repeated - 1, expected) < chance)


def _fills_its_range(values: np.ndarray, counts: np.ndarray) -> bool:
    """The counts are more even, or the gaps fewer, than random numbers would leave them."""
    span = np.ptp(values) + 1
    mean = counts.sum() / span
    gaps = span - len(values)
    unevenness = np.sum((counts - mean) ** 2) / mean + gaps * mean
    if gaps > len(values):
        return False
    too_even = special.chdtr(span - 1, unevenness) < _CHANCE
    return bool(too_even or special.pdtr(gaps, span * np.exp(-mean)) < _CHANCE)


def _repeats(column: pd.Series, shape: re.Pattern[str]) -> bool:
    """Whether a cell of that shape, and no placeholder, occurs twice."""
    text = plain_text(column)
    # Sorting a mix of each cell's two ends clears most cells, far faster than counting them.
    padded = pc.ascii_lpad(text, 8).cast(pa.large_binary())
    ends = (pc.binary_slice(padded, *end).cast(pa.binary(8)) for end in [(0, 8), (-8, 2**31)])
    head, tail = (np.frombuffer(end.buffers()[1], np.uint64, len(end)) for end in ends)
    marks = head * np.uint64(0x9E3779B97F4A7C15) + tail  # any large odd factor would do
    ordered = np.sort(marks)
    suspects = text.filter(pc.is_in(marks, pa.array(ordered[1:][np.diff(ordered) == 0])))
    cells, counts = pc.value_counts(suspects).flatten()
    if pc.sum(pc.equal(suspects, "0")).as_py() == 2 and pc.any(pc.equal(text, "1")).as_py():
        return True  # this zero starts a counter, and is no placeholder
    repeated = (cell.as_py() for cell in cells.filter(pc.greater(counts, 1)))
    return any(shape.fullmatch(cell) and not _PLACEHOLDER.fullmatch(cell) for cell in repeated)


def _middle(numbers: np.ndarray) -> np.ndarray:
    """Places of a limited range of values. A sample of rows would part the repeats."""
    places = np.flatnonzero(numbers > 0)
    if len(places) <= TESTED_ROWS:
        return places
    half = TESTED_ROWS / len(places) / 2
    sample = numbers[places[some_rows(len(places), SCREENED_ROWS)]]
    low, high = np.quantile(sample, [0.5 - half, 0.5 + half])
    return np.flatnonzero((numbers >= low) & (numbers <= high))


def _copies(others: pd.DataFrame, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Which rows equal an earlier one, judged by the numbers and a few dozen columns."""
    part = others.iloc[:, :: others.shape[1] // 32 + 1].iloc[rows]
    columns = [c if c.dtype.kind in "iuf" else plain_text(c).to_pandas() for _, c in part.items()]
    codes = pd.DataFrame({place: pd.factorize(c)[0] for place, c in enumerate(columns)})
    if 2 * len(codes.drop_duplicates()) < len(np.unique(numbers)):
        return np.zeros(len(rows), bool)  # the other columns say too little to tell
    return codes.assign(number=numbers).duplicated().to_numpy()


def _numbers(column: pd.Series, prefix: str = "") -> np.ndarray:
    """The whole number after the prefix, or NaN."""
    if column.dtype.kind in "iuf":
        return column.to_numpy(float, na_value=np.nan)
    text = pc.replace_substring(plain_text(column), prefix, "") if prefix else plain_text(column)
    return np.asarray(pc.if_else(pc.ascii_is_decimal(text), text, None).cast(pa.float64()))
