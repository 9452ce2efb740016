"""A published data set's files, and how they are downloaded and checked."""

import logging
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.progress import Progress


@dataclass(frozen=True)
class Published:
    terms: str
    url: str  # of the folder
    files: Mapping[str, str | None]  # each one's SHA-256
    prepare: Callable[[Path], pd.DataFrame]  # from the file, or the folder if there are several
    across_rows: str | None = None  # how one row can change the others, if it can
    is_intact: Callable[[pd.DataFrame], bool] = lambda frame: True  # for want of a file's checksum

    def read(self, path: Path) -> pd.DataFrame:
        if path.is_dir() and len(self.files) == 1:
            found = [file for file in path.iterdir() if file.is_file() and file.name[0] != "."]
            path = found[0] if len(found) == 1 else path / next(iter(self.files))
        require(path.exists(), f"There is nothing at {path}.")
        try:
            return self.prepare(path)
        except InputError:
            raise
        except (EOFError, KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(f"{path} is not the published data: {str(error)[:150]}") from error


def download(
    published: Published, folder: Path, mirror: str | None, progress: Progress
) -> pd.DataFrame:
    """A file that is already in `folder` with the right checksum is not downloaded again."""
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    downloader = pooch.HTTPDownloader(progressbar=_Megabytes(progress), chunk_size=2**20)
    for name, checksum in published.files.items():
        url = f"{(mirror or published.url).rstrip('/')}/{name}"
        try:
            pooch.retrieve(url, checksum, name, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot download {url}: {error} Get it by other means, and give it with --path."
            ) from error
    unchecked = [folder / name for name, checksum in published.files.items() if checksum is None]
    try:
        frame = published.read(folder)
        require(
            published.is_intact(frame),
            "The downloaded rows do not have the expected checksum. To use the file all the same, "
            f"download {url} and give it with --path.",
        )
    except InputError:
        for path in unchecked:  # or else the next try would take it from the cache
            path.unlink()
        raise
    return frame


@dataclass
class _Megabytes:
    """The part of tqdm's interface that pooch calls."""

    progress: Progress
    total: int = 0
    done: int = 0

    def update(self, size: int) -> None:
        self.done = min(self.done + size, self.total)
        self.progress(self.done >> 20, self.total >> 20)

    def reset(self) -> None:
        self.done = 0

    close = reset
