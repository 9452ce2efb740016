"""The edge for tables: files and DataFrames in, checked arrays out."""

from fairpriv_jax.data.aif import AIF360Postprocessor, AIF360Preprocessor
from fairpriv_jax.data.table import Roles, Source, Table, load

__all__ = ["AIF360Postprocessor", "AIF360Preprocessor", "Roles", "Source", "Table", "load"]
