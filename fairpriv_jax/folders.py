"""A folder of results, which one run holds at a time and changes all at once.

A new folder appears in one rename. One that exists may be a mount or someone's current directory,
so it stays in place: its old results all leave before any new one arrives. The same steps undo a
swap that failed and, at the next run, one that was killed.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.files import drafting, making_parents, real_path

_LOCK, _SWAP = ".fairpriv-lock", ".fairpriv-swap"


class FolderInUseError(InputError):
    """Another run holds the folder."""


@dataclass(frozen=True)
class Folder(os.PathLike):
    """A folder that this run holds. It need not exist yet."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__

    def replace(self, texts: Mapping[str, str], *, owned: Sequence[str]) -> None:
        """Swaps the `owned` files for `texts`. They leave in order, and arrive in reverse."""
        folder = real_path(self.path)
        is_new = not folder.exists()
        swap = _beside(folder, _SWAP) if is_new else folder / _SWAP
        try:
            swap.mkdir(0o700)
            for name, text in texts.items():
                with drafting(_placed(swap / "new" / name), successor_to=folder / name) as file:
                    file.write(text.encode())
            if is_new:
                (swap / "new").rename(folder)
            else:
                _swap(folder, swap, list(texts), owned)
        finally:
            _undo(folder, swap)


@contextmanager
def holding(path: str | os.PathLike[str]) -> Iterator[Folder]:
    """Keeps other runs out, and undoes what a killed one left. A `Folder` is already held."""
    if isinstance(path, Folder):
        yield path
        return
    folder = real_path(path)
    require_writable(folder)
    with making_parents(folder), ExitStack() as locks:
        try:
            # The run that makes the folder has its lock beside it, to the end.
            if not folder.exists() or _beside(folder, _LOCK).exists():
                locks.enter_context(_locked(_beside(folder, _LOCK)))
                _undo(folder, _beside(folder, _SWAP))
            if folder.exists():
                locks.enter_context(_locked(folder / _LOCK))
                _undo(folder, folder / _SWAP)
        except Timeout as error:
            raise FolderInUseError(
                f"Another run is writing to {path}; wait for it, or choose another --out."
            ) from error
        yield Folder(Path(path))


def is_mid_swap(folder: Path) -> bool:
    """Whether some of the folder's results may be out of their place."""
    return os.path.exists(folder / _SWAP)


def require_writable(folder: Path) -> None:
    """Refuses a folder that can be neither written nor made."""
    nearest = next(part for part in (folder, *folder.absolute().parents) if os.path.lexists(part))
    require(
        nearest.is_dir() and os.access(nearest, os.W_OK),
        f"{nearest} is not a folder that can be written; choose another --out.",
    )


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system releases the lock of a process that is killed."""
    with FileLock(path, blocking=False):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it on release
                path.unlink()


def _swap(folder: Path, swap: Path, arriving: Sequence[str], owned: Sequence[str]) -> None:
    leaving = [name for name in owned if os.path.lexists(folder / name)]
    if len(arriving) == 1 and leaving == arriving:
        (swap / "new" / arriving[0]).replace(folder / arriving[0])
        return
    (swap / "old").mkdir()
    for name in leaving:
        (folder / name).rename(_placed(swap / "old" / name))
    for entry in dict.fromkeys(_first_missing(folder, name) for name in reversed(arriving)):
        _placed(swap / "arrived" / entry).touch()
        (swap / "new" / entry).rename(folder / entry)
    (swap / "old").rename(swap / "replaced")  # from here on, the swap stands


def _undo(folder: Path, swap: Path) -> None:
    """Puts back the old results of an unfinished swap. It can itself be stopped and run again."""
    if (swap / "old").is_dir():
        for entry in _files(swap / "arrived"):
            with suppress(FileNotFoundError):
                (folder / entry).rename(swap / "new" / entry)
            (swap / "arrived" / entry).unlink()
        for name in _files(swap / "old"):
            (swap / "old" / name).rename(_placed(folder / name))
    if swap.exists():
        shutil.rmtree(swap)


def _first_missing(folder: Path, name: str) -> Path:
    """The file itself, or its subfolder if that is new too."""
    parts = *reversed(Path(name).parents), Path(name)
    return next(part for part in parts if not (folder / part).exists())


def _files(top: Path) -> list[Path]:
    return sorted(path.relative_to(top) for path in top.rglob("*") if not path.is_dir())


def _placed(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _beside(folder: Path, suffix: str) -> Path:
    return folder.parent / f".{folder.name}{suffix}"
