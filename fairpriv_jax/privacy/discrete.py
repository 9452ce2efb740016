"""Exact integer noise for counts, drawn on the host.

The samplers are Algorithms 1 to 3 of Canonne, Kamath and Steinke, "The Discrete Gaussian for
Differential Privacy" (2020), vectorised. Every decision to accept or reject compares integers.
Their running time depends on the noise, so it must not be shown to an adversary.
"""

import hashlib
import math
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import jax
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from jaxtyping import PRNGKeyArray
from numpy.typing import NDArray
from scipy.special import ndtri

from fairpriv_jax.errors import require

_Integers = NDArray[np.int64]
_Shape = int | tuple[int, ...]

ROUNDING_VARIANCE = 3  # see `discrete_gaussian`
_RESOLUTION = 2**24  # of the variance; its square leaves room in an int64
_MAX_STD, _MAX_SCALE = 10**8, 10**15  # `_bernoulli_exp` then has room for 400 trials
_MAX_BATCH = 2**15  # candidates in one pass, few enough for the cache


class SecretStream:
    """A stateful ChaCha20 stream, independent of all that JAX draws from the same key.

    Two streams from one key are the same, so make one and pass it to every release.

    Args:
        key: Any JAX key. All its bits are used, and the stream is only as secret as they are.

    Example:
        >>> stream = SecretStream(jax.random.key(0))
        >>> stream.below(6, 3).shape
        (3,)
    """

    def __init__(self, key: PRNGKeyArray) -> None:
        words = np.asarray(jax.random.key_data(key), "<u4")
        secret = hashlib.sha256(b"fairpriv_jax.SecretStream" + words.tobytes()).digest()
        self._cipher = Cipher(algorithms.ChaCha20(secret, bytes(16)), mode=None).encryptor()

    def below(self, bound: int, size: _Shape) -> _Integers:
        """Exactly uniform integers, by rejection.

        Args:
            bound: One more than the largest value, from 1 to 2⁶³.
            size: How many to draw, or their shape.

        Returns:
            Independent int64 values in [0, `bound`).
        """
        require(
            isinstance(bound, int | np.integer) and 1 <= bound <= 2**63,
            f"bound must be an integer from 1 to 2**63, not {bound}.",
        )
        bound = int(bound)
        width = 4 if bound <= 2**24 else 8  # bytes in a word
        words_per_value = (2 ** (8 * width) - 1) // bound

        def draw(count: int) -> _Integers:
            words = np.frombuffer(self._cipher.update(bytes(width * count)), f"<u{width}")
            values = words // words_per_value
            return values[values < bound].astype(np.int64)

        return _collect(draw, size)


def discrete_gaussian(stream: SecretStream, std: float, shape: _Shape) -> _Integers:
    """Integer noise that is as private as Gaussian noise of standard deviation `std`.

    P(x) ∝ exp(−x² / 2σ²) exactly, where σ² is `std`² + 3, rounded up by about a part in 10⁷.

    The 3 pays for rounding. Take the continuous Gaussian mechanism's output, and draw a discrete
    Gaussian of variance 3 around it. By Peikert's convolution theorem (2010), the result is
    distributed as integer counts plus this noise, to a factor of about 1 ± 4e-26 a cell. That is
    post-processing, so the continuous mechanism's accountant holds.

    Args:
        stream: The source of randomness.
        std: The standard deviation that is accounted for, from 0 to 10⁸. Even 0 gives noise.
        shape: The shape of the noise.

    Returns:
        Independent int64 values.

    Example:
        >>> counts = np.array([120, 45, 3])
        >>> noisy = counts + discrete_gaussian(SecretStream(jax.random.key(0)), 4.0, counts.shape)
    """
    scale, shift = _proposal(std)

    def draw(count: int) -> _Integers:
        # More than half of the candidates are accepted.
        candidates = discrete_laplace(stream, scale, _oversampled(count, 2))
        whole, part, denominator = _rejection_exponent(candidates, scale, shift)
        accepted = _bernoulli_exp(stream, part, denominator)
        (far,) = np.nonzero(accepted & (whole > 0))
        accepted[far] = _geometric(stream, len(far)) >= whole[far]
        return candidates[accepted]

    return _collect(draw, shape)


def discrete_laplace(stream: SecretStream, scale: int, shape: _Shape) -> _Integers:
    """Integer noise with P(x) ∝ exp(−|x| / `scale`) exactly.

    Added to a count that one row moves by at most 1, it gives pure ε = 1 / `scale`.

    Args:
        stream: The source of randomness.
        scale: An integer from 1 to 10¹⁵.
        shape: The shape of the noise.

    Returns:
        Independent int64 values.

    Example:
        >>> noisy_rows = 30_162 + int(discrete_laplace(SecretStream(jax.random.key(0)), 50, ()))
    """
    require(
        isinstance(scale, int | np.integer) and 1 <= scale <= _MAX_SCALE,
        f"scale must be an integer from 1 to {_MAX_SCALE:.0e}, not {scale}.",
    )
    scale = int(scale)

    def draw(count: int) -> _Integers:
        # At least 63% of candidates are accepted.
        remainders = stream.below(scale, _oversampled(count, 1.6))
        remainders = remainders[_bernoulli_exp(stream, remainders, scale)]
        magnitudes = remainders + scale * _geometric(stream, len(remainders))
        signs = 2 * stream.below(2, len(magnitudes)) - 1
        # Zero would otherwise be drawn under both signs.
        return (signs * magnitudes)[(magnitudes > 0) | (signs > 0)]

    return _collect(draw, shape)


def naming_threshold(std: float, *, delta: float) -> float:
    """The noisy count that a cell must exceed to be named, when the rows decide which cells exist.

    Args:
        std: As given to `discrete_gaussian`.
        delta: The probability allowed for naming a cell of one row. It adds to the release's δ.

    Returns:
        A whole number that 1 plus the noise strictly exceeds with probability at most `delta`.

    Example:
        >>> naming_threshold(10.0, delta=1e-6)
        49.0
    """
    require(0 < delta < 1, f"delta must be between 0 and 1, not {delta}.")
    sigma = math.sqrt(_proposal(std).variance)
    # Past σ the density is convex, so P(noise ≥ k) ≤ P(continuous noise ≥ k − ½).
    return float(math.ceil(sigma * max(-ndtri(delta), 1) + 0.5))


class _Proposal(NamedTuple):
    """The discrete Laplace distribution from which a discrete Gaussian is drawn by rejection."""

    scale: int
    shift: Fraction  # the magnitude that is always accepted

    @property
    def variance(self) -> Fraction:
        """The Gaussian's σ²."""
        return self.scale * self.shift


def _proposal(std: float) -> _Proposal:
    require(0 <= std <= _MAX_STD, f"std must be from 0 to {_MAX_STD:.0e}, not {std}.")
    variance = Fraction(float(std)) ** 2 + ROUNDING_VARIANCE
    scale = math.isqrt(math.floor(variance)) + 1
    denominator = max(_RESOLUTION // scale, 1)
    return _Proposal(scale, Fraction(math.ceil(variance * denominator / scale), denominator))


def _rejection_exponent(
    candidates: _Integers, scale: int, shift: Fraction
) -> tuple[_Integers, _Integers, int]:
    """(|x| − shift)² / 2σ², as a whole part, a numerator and a denominator."""
    distances = np.abs(np.abs(candidates) * shift.denominator - shift.numerator)
    if distances.max() >= 2**31:  # all but impossible, but the square would overflow
        distances = distances.astype(object)
    squares = distances * distances
    denominator = 2 * scale * shift.numerator * shift.denominator
    whole = squares // denominator
    return whole.astype(np.int64), (squares - whole * denominator).astype(np.int64), denominator


def _bernoulli_exp(
    stream: SecretStream, numerators: _Integers, denominator: int
) -> NDArray[np.bool_]:
    """True with probability exp(−γ), for each fraction γ from 0 to 1.

    Trial k succeeds with probability γ / k. The result is whether the first failure is odd.
    """
    result = np.ones(len(numerators), bool)
    running = np.arange(len(numerators))
    trial = 1
    while len(running):
        successes = stream.below(denominator * trial, len(running)) < numerators[running]
        running = running.compress(successes)
        trial += 1
        result[running] = trial % 2 == 1
    return result


def _geometric(stream: SecretStream, count: int) -> _Integers:
    """Values with P(x ≥ k) = exp(−k): the runs of successes in one sequence of trials."""
    trials = np.zeros(1, bool)  # a failure, to open the first run
    while len(failures := np.flatnonzero(~trials)) <= count:
        ones = np.ones(_oversampled(count + 1 - len(failures), 1.65), np.int64)
        trials = np.concatenate([trials, _bernoulli_exp(stream, ones, 1)])
    return np.diff(failures[: count + 1]) - 1


def _oversampled(count: int, factor: float) -> int:
    """Enough candidates that one pass usually gives `count` values."""
    return min(int(factor * count) + 16, _MAX_BATCH)


def _collect(draw: Callable[[int], _Integers], shape: _Shape) -> _Integers:
    """Fills `shape` by calling `draw(values still missing)`, which may give more or fewer."""
    result = np.empty(shape, np.int64)
    missing = result.reshape(-1)
    while len(missing):
        values = draw(len(missing))[: len(missing)]
        missing[: len(values)] = values
        missing = missing[len(values) :]
    return result
