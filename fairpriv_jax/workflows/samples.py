"""The numbers that a diagnosis compares: each group's negative and positive rows, standardised."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairpriv_jax.chernoff import FEWEST_ROWS
from fairpriv_jax.data import Table
from fairpriv_jax.data.cells import find_columns
from fairpriv_jax.data.numbers import as_numbers
from fairpriv_jax.data.table_options import Names
from fairpriv_jax.errors import InputError, listed, require
from fairpriv_jax.model import Numeric

_MOST_DIMENSIONS = 100


class NothingToCompareError(InputError):
    """The table is sound, but cannot be diagnosed as it is."""


@dataclass(frozen=True)
class Samples:
    pairs: dict[str, list[np.ndarray]]
    features: tuple[str, ...]
    omissions: tuple[str, ...]


def group_samples(table: Table, features: Names | None, components: int | None) -> Samples:
    numbers = _standardised(table, features)
    complete = numbers.notna().all(axis=1).to_numpy()
    x = numbers.to_numpy()
    if components is not None:
        limit = x.shape[1]
        require(
            1 <= components <= limit, f"components must be from 1 to {limit}, not {components}."
        )
        x = x @ np.linalg.eigh(x[complete].T @ x[complete])[1][:, ::-1][:, :components]
    if x.shape[1] > _MOST_DIMENSIONS:
        raise NothingToCompareError(
            f"The diagnosis takes at most {_MOST_DIMENSIONS} columns, not {x.shape[1]}; "
            "run diagnose with --components or --features."
        )
    pairs, omissions = {}, []
    if not complete.all():
        omissions.append(
            f"The diagnosis leaves out {(~complete).sum():,} rows with a missing number."
        )
    for index, name in enumerate(table.layout.group_names):
        members = complete & (table.rows.groups == index)
        pair = [x[members & (table.rows.labels == label)] for label in (0, 1)]
        if min(map(len, pair)) >= FEWEST_ROWS:
            pairs[name] = pair
        else:
            omissions.append(
                f"The diagnosis leaves out group {name}, which has {len(pair[0])} negative and "
                f"{len(pair[1])} positive rows; it needs {FEWEST_ROWS} of each."
            )
    if len(pairs) < 2:
        raise NothingToCompareError(" ".join(["Two groups are needed to compare.", *omissions]))
    return Samples(pairs, tuple(numbers.columns), tuple(omissions))


def _standardised(table: Table, features: Names | None) -> pd.DataFrame:
    """The chosen columns, less any that is constant or repeats another in other units."""
    layout = table.layout
    if features is None:
        features = [column.name for column in layout.columns if isinstance(column, Numeric)]
    values = as_numbers(find_columns(table.frame, features), layout.decimal)
    require(layout.label not in values, f"The label {layout.label!r} cannot be a feature.")
    numbers = pd.DataFrame(values)
    infinite = numbers.columns[np.isinf(numbers).any()]
    require(infinite.empty, f"Column {listed(infinite)} holds an infinite value; correct it.")
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    if numbers.empty:
        raise NothingToCompareError("The diagnosis needs a numeric column that varies.")
    numbers = (numbers - numbers.mean()) / numbers.std(ddof=0)
    repeats = np.triu(numbers.corr().abs() > 1 - 1e-9, 1).any(0)
    return numbers.loc[:, ~repeats]
