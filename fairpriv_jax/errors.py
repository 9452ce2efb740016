"""The errors that a user can act on."""


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the remedy."""


class LostProcessError(ConnectionError):
    """Another process of a distributed run cannot be reached."""


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)
