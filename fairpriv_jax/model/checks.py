"""Checks on the contents of a model's file."""

from typing import Any

import numpy as np

from fairpriv_jax.errors import require


def intact(condition: object, cause: str) -> None:
    require(condition, f"The model file is damaged: {cause}.")


def numbers(entry: Any, shape: tuple[int | None, ...], name: str, dtype: type = np.float32) -> Any:
    """Finite numbers of this shape, in which None is any length."""
    given = np.array(entry)
    intact(given.dtype.kind in "if", f"{name} must be numbers")
    if given.size == 0 and 0 in shape:  # JSON keeps no shape below an empty list
        given = given.reshape([length or 0 for length in shape])
    fits = given.ndim == len(shape) and all(
        wanted in (None, found) for wanted, found in zip(shape, given.shape, strict=True)
    )
    intact(fits, f"{name} do not match the columns and groups")
    intact((np.abs(given) <= np.finfo(dtype).max).all(), f"{name} must be finite")
    return given.astype(dtype)


def rising(knots: np.ndarray) -> np.ndarray:
    intact((np.diff(knots) >= 0).all(), "knots must rise")
    return knots


def texts(entry: Any, name: str) -> tuple[str, ...]:
    """A list of distinct strings."""
    is_text = isinstance(entry, list) and all(isinstance(part, str) for part in entry)
    intact(is_text and len(set(entry)) == len(entry), f"{name} must be a list of distinct names")
    return tuple(entry)


def flag(entry: Any, name: str) -> bool:
    intact(isinstance(entry, bool), f"{name} must be true or false")
    return entry
