"""The one record of a run's noisy releases, and the only source of noise for its counts.

Every entry's size follows from the user's options and the noisy count of people, so the accountant
composes a list that is fixed before any other look at the rows. Inside an `Allowance`, releases may
depend on earlier ones, since Gaussian releases compose adaptively in 1/σ².
"""

import math
from collections.abc import Sequence

import numpy as np
from dp_accounting import get_sigma_gaussian
from jaxtyping import PRNGKeyArray

from fairpriv_jax.errors import require
from fairpriv_jax.model.statement import Charge
from fairpriv_jax.privacy import Mechanism, account, calibrate
from fairpriv_jax.privacy.discrete import (
    SecretStream,
    discrete_gaussian,
    discrete_laplace,
    naming_threshold,
)

_COUNT_SHARE = 0.02  # of ε. It adds to the others' ε, as the count decides their noise and δ
_LEAST_NOISE = 0.4  # DP-SGD's multiplier. Below it, the cut tail of its noise could rival δ
_ROUNDING_ROOM = 0.999  # so that the rounding of a sum cannot carry a score further than 1
_FEWEST_PEOPLE = 20  # in the noisy count, so that a batch holds someone


class Allowance:
    """Guarantee: all its releases together cost no more than one at `noise_multiplier`.

    One person moves a histogram by at most 1, in Euclidean norm.
    """

    def __init__(self, stream: SecretStream, noise_multiplier: float, delta: float = 0.0) -> None:
        self._stream, self._noise_multiplier, self._delta = stream, noise_multiplier, delta
        self._left = 1.0

    def std(self, histograms: int = 1, share: float = 1.0) -> float:
        """The standard deviation of the noise, if so many histograms take this share."""
        return self._noise_multiplier * math.sqrt(histograms / share)

    def noise(
        self, shape: tuple[int, ...], histograms: int = 1, share: float = 1.0, *, unit: int = 1
    ) -> np.ndarray:
        """Exact integer noise, for counts in which a person weighs `unit`."""
        require(
            0 < share <= self._left + 1e-9,
            f"A stage asked for a share of {share:g} of its budget, but has {self._left:.3g} left.",
        )
        self._left -= share
        return discrete_gaussian(self._stream, unit * self.std(histograms, share), shape)

    def release(
        self, histograms: Sequence[np.ndarray], share: float = 1.0, *, unit: int = 1
    ) -> list[np.ndarray]:
        """Integer histograms, with noise."""
        if not histograms:
            return []
        counts = np.concatenate(histograms).astype(np.int64, casting="safe")
        noisy = counts + self.noise(counts.shape, len(histograms), share, unit=unit)
        return np.split(noisy, np.cumsum([len(own) for own in histograms])[:-1])

    def release_scores(self, scores: np.ndarray, share: float = 1.0) -> np.ndarray:
        """Real numbers, each of which one person moves by at most 1, with noise."""
        whole = np.floor(_ROUNDING_ROOM * scores).astype(np.int64)
        return np.concatenate(self.release(list(whole[:, None]), share))

    def release_common(
        self, histograms: Sequence[np.ndarray], share: float = 1.0
    ) -> list[np.ndarray]:
        """The same where the rows decide which cells exist. A cell too rare to name shows 0.

        It spends the allowance's δ, on the chance that some one person's own cell shows.
        """
        if not histograms:
            return []
        delta, self._delta = self._delta, 0.0
        assert delta > 0
        threshold = naming_threshold(
            self.std(len(histograms), share), delta=delta / len(histograms)
        )
        # A name that only held-out rows bear has no cell, whatever its noise.
        return [
            np.where((noisy > threshold) & (exact > 0), noisy, 0)
            for noisy, exact in zip(self.release(histograms, share), histograms, strict=True)
        ]


class Ledger:
    """Opens by counting the people with noise. Nothing else may know their number.

    Attributes:
        people: That noisy count.
        delta: The user's δ, or else the default for that count.
        noise_multiplier: Of one Gaussian release that spends the whole budget.
    """

    def __init__(self, key: PRNGKeyArray, people: int, epsilon: float, delta: float | None) -> None:
        self.stream = SecretStream(key)
        scale = math.ceil(1 / (_COUNT_SHARE * epsilon))
        self.charges = [Charge("Count of people", epsilon=1 / scale)]
        self.people = max(people + _count_noise(self.stream, scale), scale, _FEWEST_PEOPLE)
        self.delta = default_delta(self.people) if delta is None else delta
        self.noise_multiplier = get_sigma_gaussian(epsilon, self.delta)
        self._target = epsilon

    def reserve(self, stage: str, share: float, delta_share: float = 0.0) -> Allowance:
        """Charges a share of the budget's 1/σ², and of δ, whether or not it is then spent."""
        noise_multiplier, delta = self.noise_multiplier / math.sqrt(share), delta_share * self.delta
        self.charges.append(Charge(stage, noise_multiplier, steps=1, delta=delta))
        return Allowance(self.stream, noise_multiplier, delta)

    def spend_the_rest(self, stage: str, sample_rate: float, steps: int) -> Mechanism:
        """Charges sampled steps, with the least noise that keeps the total within the budget."""

        def sampled(noise_multiplier: float) -> Mechanism:
            return Mechanism(noise_multiplier, sample_rate, steps)

        noise_multiplier, _ = calibrate(
            lambda scale: [*mechanisms(self.charges), sampled(scale)],
            target_epsilon=self._target - sum(charge.epsilon for charge in self.charges),
            target_delta=self.delta - sum(charge.delta for charge in self.charges),
            start=math.hypot(0.6, 1.2 * self.noise_multiplier * sample_rate * math.sqrt(steps)),
        )
        noise_multiplier = max(noise_multiplier, _LEAST_NOISE)
        self.charges.append(Charge(stage, noise_multiplier, sample_rate, steps))
        return sampled(noise_multiplier)

    def epsilon(self) -> float:
        """Of all entries together."""
        delta = self.delta - sum(charge.delta for charge in self.charges)
        gaussian = account(mechanisms(self.charges), delta=delta)
        return gaussian + sum(charge.epsilon for charge in self.charges)


def default_delta(people: int) -> float:
    """1e-5, or a smaller power of ten well under 1/people."""
    return 10.0 ** -max(5, math.ceil(math.log10(2 * people)))


def mechanisms(charges: Sequence[Charge]) -> list[Mechanism]:
    return [Mechanism(c.noise_multiplier, c.sample_rate, c.steps) for c in charges if c.steps]


def _count_noise(stream: SecretStream, scale: int) -> int:
    return int(discrete_laplace(stream, scale, ()))
