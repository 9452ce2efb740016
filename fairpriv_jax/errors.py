"""The error raised for input that the user can correct."""


class InputError(ValueError):
    """Bad input. The message is one line that names the value and the remedy."""


def require(condition: object, message: str) -> None:
    """Raises `InputError(message)` unless `condition` holds."""
    if not condition:
        raise InputError(message)
