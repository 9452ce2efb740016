"""A trained model and its file. It needs only NumPy, since importing JAX outlasts predicting."""

from fairpriv_jax.model.layout import (
    Categorical,
    Coded,
    Column,
    LabelValue,
    Layout,
    Mark,
    Numeric,
    Values,
)
from fairpriv_jax.model.saved import Model
from fairpriv_jax.model.statement import Statement

__all__ = [
    "Categorical",
    "Coded",
    "Column",
    "LabelValue",
    "Layout",
    "Mark",
    "Model",
    "Numeric",
    "Statement",
    "Values",
]
