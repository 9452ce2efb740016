"""Two ways to extend the Chernoff estimator from outside the package."""

import jax
import jax.numpy as jnp
import numpy as np

from fairpriv_jax import chernoff
from fairpriv_jax.core import pytree
from fairpriv_jax.ratio import Pair, TimeScore


@pytree
class SharedCovariance:
    """A whole estimator: linear discriminant analysis."""

    ridge: float = 1e-4

    def fit(self, key: jax.Array, pair: Pair) -> tuple[jax.Array, jax.Array]:
        samples = pair.draw(key, 8192)
        means, covariance = samples.mean(1), sum(jnp.cov(sample.T) for sample in samples) / 2
        steadied = covariance + self.ridge * jnp.eye(len(covariance))
        return means.mean(0), jnp.linalg.solve(steadied, means[1] - means[0])

    def log_ratio(self, fitted: tuple[jax.Array, jax.Array], x: jax.Array) -> jax.Array:
        middle, direction = fitted
        return (x - middle) @ direction[:, None]


def arc(t: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """A bridge: the weights of x0 and x1 at time t, and the variance of the noise."""
    return jnp.cos(jnp.pi * t / 2), jnp.sin(jnp.pi * t / 2), t * (1 - t)


chernoff.check_estimator(SharedCovariance())
z0, z1 = np.random.default_rng(0).normal(size=(2, 5000, 4))
for estimator in SharedCovariance(), TimeScore(bridge=arc):
    curves = chernoff.noise_curves(jax.random.key(0), [(z0, z1 + 1)], [0, 1], estimator=estimator)
    print(f"{type(estimator).__name__}: {curves.value[0]}, where the truth is [0.5 0.25]")
