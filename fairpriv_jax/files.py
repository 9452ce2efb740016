"""Files that every layer may need: the cache, and writing that is all or nothing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept between runs."""
    return Path(os.environ.get("FAIRPRIV_CACHE") or user_cache_path("fairpriv"))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes the whole file or, on any failure, leaves what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
