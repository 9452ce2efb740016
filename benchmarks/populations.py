"""Pairs of distributions whose Chernoff information is known, for measuring the estimator.

Its settings were not chosen on these pairs, apart from the paper's own, nor on these seeds.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import jax
import numpy as np
import numpyro.distributions as dist

from fairpriv_jax import chernoff

_I = np.eye(2)
MIXTURES = {
    "1 P": (
        [([10.5, 10.5], 6.56 * _I), ([10.8, 11.2], 6.43 * _I)],
        [([0, 0], 1.89 * _I), ([-1, 2], [[9.43, 3.3], [3.3, 9.43]])],
    ),
    "1 Q": (
        [([0.5, 0.5], 0.55 * _I), ([0.5, 0.5], 0.45 * _I)],
        [([3.8, 3.8], [[0.2, 0.1], [0.1, 0.2]]), ([2.8, 2.8], 0.55 * _I)],
    ),
    "2 P": (
        [([0.2, 0.1], 0.2 * _I), ([0.5, 0.2], [[0.25, 0.1], [0.1, 0.25]])],
        [([3.1, 2.4], [[0.22, 0.19], [0.19, 0.22]]), ([2.9, 3.2], 0.24 * _I)],
    ),
    "2 Q": (
        [([-4.2, -5.2], 9 * _I), ([-6.2, -3.2], [[9, 5], [5, 9]])],
        [([1.3, 1.3], [[9, 4], [4, 9]]), ([1.3, 1.3], 8 * _I)],
    ),
}


@dataclass(frozen=True)
class Case:
    """`warp` is invertible and applies to both samples, so it leaves the truth unchanged."""

    family: str
    name: str
    p0: dist.Distribution
    p1: dist.Distribution
    warp: Callable[[np.ndarray], np.ndarray] = np.asarray
    sizes: tuple[int, int] = (10_000, 10_000)

    def sample(self, seed: int) -> list[np.ndarray]:
        keys = jax.random.split(jax.random.key(seed))
        parts = zip((self.p0, self.p1), keys, self.sizes, strict=True)
        return [self.warp(np.asarray(p.sample(key, (n,)), float)) for p, key, n in parts]

    def truth(self) -> float:
        """A closed form for Gaussians, and otherwise importance sampling from 400,000 draws."""
        if isinstance(self.p0, dist.Normal) and isinstance(self.p1, dist.Normal):
            moments = [m for p in (self.p0, self.p1) for m in (p.mean, p.variance)]
            return abs(float(chernoff.information(chernoff.gaussian_coefficient(*moments)).value))
        coefficient = chernoff.sampled_coefficient(jax.random.key(0), self.p0, self.p1)
        return float(chernoff.information(coefficient).value)


def mixture(components: list, noise_variance: float = 0.0) -> dist.Distribution:
    means, covariances = (np.array(part, float) for part in zip(*components, strict=True))
    noise = noise_variance * np.eye(means.shape[1])
    weights = dist.Categorical(logits=np.zeros(len(means)))
    return dist.MixtureSameFamily(weights, dist.MultivariateNormal(means, covariances + noise))


def paper_gaussians(d: int) -> tuple[dist.Distribution, dist.Distribution]:
    return dist.Normal(np.zeros(d), 0.5**0.5), dist.Normal(np.ones(d), 1.0)


def cases() -> Iterator[Case]:
    for d in 2, 5, 10, 20, 40:
        yield Case("paper's Gaussians", f"d = {d}", *paper_gaussians(d))
    for name, pair in MIXTURES.items():
        for noise in 0.0, 0.1, 0.5, 1.0, 2.0:
            if (name, noise) != ("2 P", 0.0):  # C is above 4
                yield Case(
                    "paper's mixtures",
                    f"{name}, η² = {noise:g}",
                    *(mixture(c, noise) for c in pair),
                )
    for d in 2, 10, 20:
        yield from _non_gaussian(d)
    pair, units = paper_gaussians(5), np.array([1e-6, 1e-2, 1, 1e3, 1e8])
    yield Case("other", "10,000 against 1,000 rows, d = 5", *pair, np.exp, (10_000, 1000))
    yield Case("other", "units from 1e-6 to 1e8, d = 5", *pair, lambda x: (x + 50) * units)
    yield Case("small samples", "1,000 rows each, d = 5", *pair, sizes=(1000, 1000))
    for d in 5, 40:
        yield Case("one distribution", f"d = {d}", *[paper_gaussians(d)[1]] * 2)


def _non_gaussian(d: int) -> Iterator[Case]:
    ones, step = np.ones(d), d**-0.5
    generator = np.random.default_rng(d)
    turn = np.linalg.qr(generator.normal(size=(d, d)))[0]

    def shifted(distance: float) -> tuple[dist.Distribution, dist.Distribution]:
        return dist.Normal(0 * ones, 1.0), dist.Normal(distance * step * ones, 1.0)

    def bend(x: np.ndarray, count: int) -> np.ndarray:
        x[:, 1 : 2 * count : 2] += 0.5 * x[:, : 2 * count : 2] ** 2
        return x

    def clusters() -> dist.Distribution:
        return mixture([(generator.normal(0, 3.5 * step, d), np.eye(d)) for _ in range(3)])

    pairs = {
        "Cauchy": (dist.Cauchy(0 * ones), dist.Cauchy(2.5 * step * ones)),
        "Student's t, C near 0.1": (
            dist.StudentT(4, 0 * ones),
            dist.StudentT(4, 1.1 * step * ones),
        ),
        "shared heavy tail": [
            dist.MultivariateStudentT(5, m * step * ones, np.eye(d)) for m in (0, 3.5)
        ],
        "Gumbel": (dist.Gumbel(0 * ones), dist.Gumbel(2 * step * ones, 1 + step / 2)),
        "log-normal, C = 3": (*shifted(24**0.5), np.exp),
        "rotated skew": (*shifted(3), lambda x: np.exp(x / 2) @ turn),
        "one banana": (*shifted(2), lambda x: bend(x, 1)),
        "bananas throughout": (*shifted(3.5), lambda x: bend(x, d // 2)),
        "three clusters each": (clusters(), clusters()),
    }
    for name, pair in pairs.items():
        yield Case("non-Gaussian", f"{name}, d = {d}", *pair)
