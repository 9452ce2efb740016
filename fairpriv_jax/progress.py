"""How long work tells of its progress."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called on the host with the units of work done so far, and their total."""

Display = Callable[[str], Progress]
"""Called with a stage's name as it starts. Returns the callback for that stage's progress."""


def silent(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def no_display(name: str) -> Progress:
    return silent
