"""The edge for tables: files, DataFrames and arrays in, checked arrays out."""

from fairpriv_jax.data.aif import AIF360Postprocessor, AIF360Preprocessor
from fairpriv_jax.data.builtin import fetch
from fairpriv_jax.data.draft import draft_schema
from fairpriv_jax.data.export import to_aif360, to_arrays
from fairpriv_jax.data.sources import Source
from fairpriv_jax.data.table import Roles, Table, load

__all__ = [
    "AIF360Postprocessor",
    "AIF360Preprocessor",
    "Roles",
    "Source",
    "Table",
    "draft_schema",
    "fetch",
    "load",
    "to_aif360",
    "to_arrays",
]
