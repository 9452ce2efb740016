"""The edge for tables: files and DataFrames in, checked arrays out."""

from fairpriv_jax.data.table import Source, Table, load

__all__ = ["Source", "Table", "load"]
