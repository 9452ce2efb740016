"""The edge for tables: files and DataFrames in, checked arrays out."""

from fairpriv_jax.data.table import Roles, Source, Table, load

__all__ = ["Roles", "Source", "Table", "load"]
