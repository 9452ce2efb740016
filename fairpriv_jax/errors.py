"""The errors that a user can act on."""

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the remedy.

    Example:
        >>> try:
        ...     fairpriv_jax.train("adult", epsilon=0)
        ... except fairpriv_jax.InputError as error:
        ...     print(error)
        epsilon must be from 0.01 to 50, not 0.
    """


class LostProcessError(ConnectionError):
    """Another process of a distributed run cannot be reached."""


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)


def listed(values: Iterable[object], most: int = 6) -> str:
    """The first few values, quoted, for a message."""
    values = list(values)
    quoted = ", ".join(repr(str(value)[:40]) for value in values[:most])
    return f"{quoted} and {len(values) - most:,} more" if len(values) > most else quoted
