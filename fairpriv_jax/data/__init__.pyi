from .aif import AIF360Postprocessor, AIF360Preprocessor
from .builtin import fetch
from .draft import draft_schema
from .export import to_aif360, to_arrays
from .loading import load
from .table import Table

__all__ = [
    "AIF360Postprocessor",
    "AIF360Preprocessor",
    "Table",
    "draft_schema",
    "fetch",
    "load",
    "to_aif360",
    "to_arrays",
]
