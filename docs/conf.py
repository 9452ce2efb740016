"""One site of the README, the pages here and the API reference.

From the repository's root: sphinx-build -W -c docs . build/site
"""

from sphinx.application import Sphinx

import fairpriv_jax

project, release = "fairpriv_jax", fairpriv_jax.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"

# The sources start at the repository's root, so that the pages' own links hold.
root_doc = "README"
include_patterns = ["README.md", "docs/*.md", "docs/reference/*.rst"]
myst_heading_anchors = 4

default_role = "code"
autodoc_typehints = "none"  # array shapes make signatures unreadable; Args says what each takes
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
napoleon_use_ivar = True

_CONTENTS = """
```{toctree}
:hidden:
:glob:
:caption: Manual

docs/*
```

```{toctree}
:hidden:
:glob:
:caption: API reference

docs/reference/*
```
"""


def _add_contents(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        source[0] += _CONTENTS


def _is_skipped(app: Sphinx, kind: str, name: str, *_: object) -> bool | None:
    """scikit-learn adds these methods, whose docstrings link to its own manual."""
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_contents)
    app.connect("autodoc-skip-member", _is_skipped)
