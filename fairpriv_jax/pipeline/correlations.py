"""Whitens numeric columns that go together, from two noisy releases of their second moments.

Such columns spend a gradient's norm on what they share, and noise then hides how they differ. The
first release finds what they share. With that scaled down, the second can see the rest.
"""

import numpy as np

from fairpriv_jax.pipeline.ledger import Allowance

_ROUNDS = 2
_MOST_LEVELS = 64  # a row is rounded to whole numbers, whose root mean square is at most this
_MOST_STD = 9e7  # that the exact sampler takes
_DIAGONAL, _OFF_DIAGONAL = 5, 7  # the second is under √2 times the first, as each is there twice
_CHUNK = 2**16  # rows
_LEAST_VARIANCE = 0.01  # of the mean, in one round


def whitening(allowance: Allowance, rows: np.ndarray, people: int, share: float) -> np.ndarray:
    """A matrix for rows whose columns have about unit variance. It keeps their mean squared norm.

    Guarantee: `rows`, one for each person, are read only through the allowance.
    """
    size = rows.shape[1]
    matrix = np.eye(size)
    for _ in range(_ROUNDS):
        moments, error = _noisy_moments(allowance, rows, matrix, people, share / _ROUNDS)
        variances, axes = np.linalg.eigh(moments)
        # Noise alone spreads them by `error` each way, so it must not decide any axis's scale.
        offsets = variances - np.median(variances)
        variances -= np.sign(offsets) * np.minimum(np.abs(offsets), error)
        variances = np.maximum(variances, min(_LEAST_VARIANCE + error / 2, 1.0))
        scales = variances**-0.5
        scales /= np.sqrt(np.mean(variances * scales**2))
        matrix = matrix @ (axes * scales) @ axes.T
    return matrix


def _noisy_moments(
    allowance: Allowance, rows: np.ndarray, matrix: np.ndarray, people: int, share: float
) -> tuple[np.ndarray, float]:
    """Of `rows @ matrix`, clipped, and the spectral norm of their noise."""
    size = len(matrix)
    bound, sums = np.sqrt(1.5 * size), np.zeros((size, size), np.int64)
    std = allowance.std(share=share)
    most = min(int(np.sqrt(_MOST_STD / (_DIAGONAL * size * std))), _MOST_LEVELS)
    for start in range(0, len(rows), _CHUNK):
        own = rows[start : start + _CHUNK] @ matrix
        norms = np.maximum(np.linalg.norm(own, axis=1, keepdims=True), bound)
        levels = np.trunc(own / norms * most * np.sqrt(size))
        sums += (levels.T @ levels).astype(np.int64)
    upper = np.triu_indices(size)
    weights = np.where(upper[0] == upper[1], _DIAGONAL, _OFF_DIAGONAL)
    unit = _DIAGONAL * most**2 * size
    (noisy,) = allowance.release([weights * sums[upper]], share, unit=unit)
    moments, scale = np.zeros((size, size)), bound**2 * _DIAGONAL / people
    moments[upper] = moments.T[upper] = noisy / unit * scale / weights
    return moments, 2 * np.sqrt(size) * std * scale / _OFF_DIAGONAL
