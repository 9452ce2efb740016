"""An empirical lower bound on ε, from one run with many canaries (Steinke and others, 2023)."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

_GUESS_SHARES = 0.002, 0.01, 0.05, 0.2, 0.5  # of the canaries, guessed at each end
_LARGEST = 30.0


def epsilon_lower_bound(
    scores: ArrayLike, included: ArrayLike, *, delta: float, confidence: float = 0.95
) -> float:
    """An ε that the release must exceed, given a score from it for each canary.

    Each canary was `included` on the toss of its own fair coin. The highest scores are guessed in,
    and the lowest out. Too many right guesses refute an ε; too few prove nothing.
    """
    ranked = np.asarray(included, bool)[np.argsort(np.asarray(scores), kind="stable")]
    level = (1 - confidence) / len(_GUESS_SHARES)
    bounds = [0.0]
    for count in (int(share * len(ranked)) for share in _GUESS_SHARES):
        right = int((~ranked[:count]).sum() + ranked[len(ranked) - count :].sum())
        guesses = right, 2 * count, len(ranked) * delta
        if right > 0 and _chance(0.0, *guesses) < level:
            bounds.append(
                optimize.brentq(lambda e, g=guesses: _chance(e, *g) - level, 0.0, _LARGEST)
            )
    return float(max(bounds))


def _chance(epsilon: float, right: int, guesses: int, total_delta: float) -> float:
    """The most probable that so many right guesses are, if the release has this ε."""
    tosses = stats.binom(guesses, 1 / (1 + np.exp(-epsilon)))
    shortfalls = np.arange(1, right + 1)
    nearby = np.cumsum(tosses.pmf(right - shortfalls)) / shortfalls
    return float(tosses.sf(right - 1) + 2 * total_delta * nearby.max())
