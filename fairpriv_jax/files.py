"""Files that every layer may need: the cache, and writing that is all or nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from platformdirs import user_cache_path


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept between runs."""
    return Path(os.environ.get("FAIRPRIV_CACHE") or user_cache_path("fairpriv"))


def real_path(path: str | os.PathLike[str]) -> Path:
    """Follows symbolic links. Unlike `Path.resolve`, it accepts a loop."""
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes the whole file or, on any failure, leaves what was there. Follows symbolic links."""
    path = real_path(path)
    draft = path.with_name(f".fairpriv-{secrets.token_hex(8)}.partial")
    with making_parents(path):
        try:
            with drafting(draft, successor_to=path) as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def drafting(draft: Path, *, successor_to: Path) -> Iterator[BinaryIO]:
    """A new file that ends up on the disk, and is never more readable than the one it succeeds."""
    exists = successor_to.exists()
    mode = 0o600 if exists else 0o666
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if exists:
            earlier = successor_to.stat()
            with suppress(OSError, AttributeError):  # as far as this user and system allow
                os.chown(draft, -1, earlier.st_gid)
                os.chown(draft, earlier.st_uid, -1)
            shutil.copystat(successor_to, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def making_parents(path: Path) -> Iterator[None]:
    """Makes the missing folders above `path`, and removes those that stay empty."""
    missing = [parent for parent in path.parents if not parent.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for parent in missing:
            with suppress(OSError):
                parent.rmdir()
