"""Shapes come in a few sizes, so that one compiled program serves many tables."""

from typing import Any

import numpy as np

_FEWEST_ROWS = 4096
_LARGE = 2**20  # past this, memory matters more than compiling


def capacity(size: int, least: int, large: int = _LARGE) -> int:
    """The next power of two, or past `large` the next quarter of the way to it."""
    power = max(1 << (size - 1).bit_length(), least)
    return power if power <= large else _rounded_up(size, power // 8)


def row_capacity(rows: int) -> int:
    return capacity(rows, _FEWEST_ROWS)


def column_capacity(columns: int) -> int:
    """8, 16, 24, 32, 48, 64, 96 and so on, since a step's time follows the columns."""
    return _rounded_up(max(columns, 1), max(capacity(columns, 1) // 4, 8))


def padded(array: Any, length: int, fill: float) -> Any:
    """Along the first axis."""
    widths = [(0, length - len(array))] + [(0, 0)] * (np.ndim(array) - 1)
    return np.pad(array, widths, constant_values=fill)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
