"""The papers' data sets. Adult ships with the package, and the others are fetched once."""

from pathlib import Path

import pandas as pd

from fairpriv_jax.data.builtin import hsls, meps, mnist
from fairpriv_jax.data.builtin.download import download
from fairpriv_jax.data.reading import read_frame
from fairpriv_jax.data.writing import to_csv, write_text
from fairpriv_jax.errors import require
from fairpriv_jax.files import cache_folder
from fairpriv_jax.progress import Progress, silent

DOWNLOADS = {"meps": meps.MEPS, "hsls": hsls.HSLS, "mnist": mnist.MNIST}
NAMES = ("adult", *DOWNLOADS)
ACROSS_ROWS = "prepared across rows"  # a frame's attribute, which its slices keep
_FOLDER = Path(__file__).parent


def schema_path(schema: str | Path) -> Path:
    """A built-in data set's name stands for its schema."""
    return _FOLDER / f"{schema}.toml" if schema in NAMES else Path(schema)


def read(name: str, path: str | Path | None = None) -> pd.DataFrame:
    if name == "adult":
        require(path is None, "adult ships with the package, and takes no --path.")
        return read_frame(_FOLDER / "adult.csv.gz")[0]
    published = DOWNLOADS[name]
    require(
        path is not None or _cached(name).is_file(),
        f"{name} is not on this machine yet. Run `fairpriv fetch {name}`, or give a local copy "
        "with --path.",
    )
    frame = read_frame(_cached(name))[0] if path is None else published.read(Path(path))
    if published.across_rows:
        frame.attrs[ACROSS_ROWS] = published.across_rows
    return frame


def fetch(
    name: str,
    *,
    accept_terms: bool = False,
    path: str | Path | None = None,
    mirror: str | None = None,
    progress: Progress = silent,
) -> Path:
    """Prepares a data set in the cache, after which its name alone opens it.

    Args:
        name: `meps`, `hsls` or `mnist`.
        accept_terms: Accept the publisher's terms. Without it or a `path`, an error shows them.
        path: A local copy, to use in place of a download.
        mirror: The URL of a folder with the publisher's files.
        progress: Called with the megabytes downloaded, and their total.

    Returns:
        The path of the prepared CSV file.

    Example:
        >>> try:
        ...     data.fetch("mnist")
        ... except fairpriv_jax.InputError as terms:
        ...     print(terms)
        MNIST is by Yann LeCun, ... add --accept-terms to download it.
    """
    require(
        name in DOWNLOADS, f"There is nothing to fetch for {name!r}; use {', '.join(DOWNLOADS)}."
    )
    published = DOWNLOADS[name]
    if path is None:
        require(
            accept_terms,
            f"{published.terms} If you accept that, add --accept-terms to download it.",
        )
        frame = download(published, cache_folder() / "downloads" / name, mirror, progress)
    else:
        frame = published.read(Path(path))
    write_text(_cached(name), to_csv(frame))
    return _cached(name)


def _cached(name: str) -> Path:
    return cache_folder() / "data" / f"{name}.csv"
