"""Hands a table's rows to other libraries."""

from typing import Any

import numpy as np
import pandas as pd

from fairpriv_jax.data import roles
from fairpriv_jax.data.table import Table
from fairpriv_jax.errors import require
from fairpriv_jax.model import Coded


def to_arrays(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A table's rows as NumPy arrays. Their columns are found without noise.

    Args:
        table: The result of `load`.

    Returns:
        `X`, with one-hot categories and NaN for a missing number; `y`, with 1 for the positive
        label; and the name of each row's group, which is empty where it has none.

    Example:
        >>> X, y, groups = data.to_arrays(data.load("adult", columns="age,race"))
        >>> X.shape, int(y.sum()), str(groups[0])
        ((48842, 6), 11687, 'Male')
    """
    groups = np.array([*table.layout.group_names, ""])[table.rows.groups]
    return _one_hot(table).to_numpy(float), table.rows.labels, groups


def to_aif360(data: Table | Any, predictions: Any = None) -> Any:
    """Hands rows, or predictions for them, to AIF360.

    A table's groups become their indices, and its positive label 1. AIF360 refuses NaN, so a
    missing number becomes 0 beside a column that marks it.

    Args:
        data: The result of `load`, or an AIF360 data set to copy.
        predictions: A label for each row, such as `predict` gives, in place of the true ones.

    Returns:
        A `BinaryLabelDataset`.

    Example:
        >>> table = fairpriv_jax.data.load("adult", columns="age")
        >>> fairpriv_jax.data.to_aif360(table).feature_names
        ['age', 'sex']
    """
    dataset = _dataset(data) if isinstance(data, Table) else data.copy()
    if predictions is not None:
        own = np.array([dataset.unfavorable_label, dataset.favorable_label])
        values = data.layout.label_values if isinstance(data, Table) else own
        column = pd.Series(np.ravel(predictions), name="prediction")
        require(
            len(column) == len(dataset.labels),
            f"There are {len(column):,} predictions for {len(dataset.labels):,} rows.",
        )
        decisions = roles.label_indices(column, values)
        dataset.labels, dataset.scores = own[decisions, None], decisions[:, None].astype(float)
    return dataset


def _dataset(table: Table) -> Any:
    from aif360.datasets import BinaryLabelDataset

    layout, rows, features = table.layout, table.rows, _one_hot(table)
    gaps = features.isna().loc[:, features.isna().any()].add_suffix(" is missing")
    group, privileged = roles.CROSS.join(layout.group_columns), table.privileged
    if privileged is None:
        rates = pd.Series(rows.labels).groupby(rows.groups).mean()
        privileged = int(rates[rates.index < len(layout.group_names)].idxmax())
    own = pd.DataFrame({group: rows.groups, layout.label: rows.labels})
    return BinaryLabelDataset(
        df=pd.concat([features.fillna(0), gaps, own], axis=1).astype(float),
        label_names=[layout.label],
        protected_attribute_names=[group],
        privileged_protected_attributes=[np.array([privileged], float)],
        unprivileged_protected_attributes=[np.setdiff1d(rows.groups, privileged).astype(float)],
        metadata={
            "label_maps": [dict(enumerate(layout.label_values))],
            "protected_attribute_maps": [dict(enumerate([*layout.group_names, ""]))],
        },
    )


def _one_hot(table: Table) -> pd.DataFrame:
    columns = {
        name: pd.Categorical.from_codes(v.codes, v.names) if isinstance(v, Coded) else v
        for name, v in table.rows.values.items()
    }
    return pd.get_dummies(pd.DataFrame(columns), prefix_sep="=")
