"""The default estimator: a time-score network, integrated by diffrax.

The bridge x_t = (1−t)·x0 + t·x1 + √(γ²t(1−t))·z leads from P0 to P1, so log p1/p0 is the integral
over t of the time score ∂/∂t log p_t(x). Conditional time-score matching (Yu et al., 2025) learns
that by plain regression. Two fitted Gaussians have a known time score, and the network learns only
what they miss.
"""

from dataclasses import field
from typing import Any

import diffrax
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.networks import MLP
from fairpriv_jax.ratio.gaussian import TwoGaussians, fit_gaussians
from fairpriv_jax.ratio.protocol import Pair
from fairpriv_jax.ratio.warp import Warp, fit_warp

_WARP_ROWS = 1024
_EDGE = 0.005  # the regression target is infinite at t = 0 and t = 1


@pytree
class FittedTimeScore:
    warp: Warp
    gaussians: TwoGaussians
    params: PyTree


@pytree
class TimeScore:
    """Settings of the estimator. `bridge_variance` is γ², in units of the samples' variance."""

    learning_rate: Scalar = 6e-3
    bridge_variance: Scalar = 0.5
    steps: int = field(default=1000, metadata=STATIC)
    batch_size: int = field(default=256, metadata=STATIC)
    hidden: tuple[int, ...] = field(default=(64, 64, 64), metadata=STATIC)
    solver_steps: int = field(default=8, metadata=STATIC)

    def fit(self, key: PRNGKeyArray, pair: Pair) -> FittedTimeScore:
        warp_key, noise_key, init_key, train_key = jax.random.split(key, 4)
        warp = fit_warp(pair.draw(warp_key, _WARP_ROWS))
        gaussians = fit_gaussians(warp(pair.noisy_rows(noise_key)), pair.membership())
        d = pair.rows.shape[1]
        params = self._network(d).init(init_key, jnp.zeros(d + 1))
        optimizer = optax.adam(
            lambda step: (
                self.learning_rate
                * jnp.minimum((step + 1) / (0.05 * self.steps), 1 - step / self.steps)
            )
        )

        def step(carry: tuple, key: PRNGKeyArray) -> tuple[tuple, None]:
            params, state = carry
            rows_key, bridge_key = jax.random.split(key)
            ends = gaussians.project(warp(pair.draw(rows_key, self.batch_size // 2)))
            gradient = jax.grad(self._loss)(params, gaussians, ends, bridge_key)
            updates, state = optimizer.update(gradient, state)
            return (optax.apply_updates(params, updates), state), None

        keys = jax.random.split(train_key, self.steps)
        (params, _), _ = jax.lax.scan(step, (params, optimizer.init(params)), keys)
        return FittedTimeScore(warp, gaussians, params)

    def log_ratio(self, fitted: FittedTimeScore, x: Float[Array, "n d"]) -> Float[Array, "n 2"]:
        """The Gaussians' log ratio, and the integral of the network's correction to it."""
        x = fitted.gaussians.project(fitted.warp(x))

        def correction(t: Any, _: Array, x: Array) -> Array:
            t = jnp.full((len(x), 1), t)
            return self._correction(fitted.params, fitted.gaussians, x, t).sum(1)

        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(correction),
            diffrax.Midpoint(),
            t0=0.0,
            t1=1.0,
            dt0=1 / self.solver_steps,
            y0=jnp.zeros(len(x)),
            args=x,
            max_steps=self.solver_steps + 1,
            throw=False,
        )
        return jnp.stack([fitted.gaussians.log_ratio(x), solution.ys[-1]], axis=1)

    def _network(self, d: int) -> MLP:
        return MLP(self.hidden, outputs=d, activation=jax.nn.silu, start_at_zero=True)

    def _correction(self, params: PyTree, gaussians: TwoGaussians, x: Array, t: Array) -> Array:
        inputs = jnp.concatenate([x, 4 * t - 2], axis=1)
        return jnp.asarray(self._network(x.shape[1]).apply(params, inputs))

    def _loss(
        self, params: PyTree, gaussians: TwoGaussians, ends: Array, key: PRNGKeyArray
    ) -> Array:
        """Weighted squared error against the time score given both ends, axis by axis."""
        time_key, noise_key = jax.random.split(key)
        count = ends.shape[1]
        t = (jnp.arange(count)[:, None] + jax.random.uniform(time_key)) / count
        t = _EDGE + (1 - 2 * _EDGE) * t
        z = jax.random.normal(noise_key, ends.shape[1:])
        # Each draw is used with z and −z, which cancels much of the target's noise.
        x0, x1, t, z = *jnp.tile(ends, (1, 2, 1)), jnp.tile(t, (2, 1)), jnp.concatenate([z, -z])
        k, dk = self.bridge_variance * t * (1 - t), self.bridge_variance * (1 - 2 * t)
        x = (1 - t) * x0 + t * x1 + jnp.sqrt(k) * z
        target = _gaussian_time_score(z * jnp.sqrt(k), x1 - x0, k, dk)

        (m0, m1), (v0, v1) = gaussians.means, gaussians.variances
        known = _gaussian_time_score(
            x - (1 - t) * m0 - t * m1,
            m1 - m0,
            (1 - t) ** 2 * v0 + t**2 * v1 + k,
            2 * t * v1 - 2 * (1 - t) * v0 + dk,
        )
        target_variance = dk**2 / (2 * k**2) + (2 + jnp.mean((m1 - m0) ** 2)) / k
        error = known + self._correction(params, gaussians, x, t) - target
        return jnp.mean(error**2 / target_variance)


def _gaussian_time_score(offset: Array, velocity: Array, variance: Array, growth: Array) -> Array:
    """∂/∂t log density, `offset` from the mean of a Gaussian whose mean and variance move."""
    return growth / (2 * variance) * (offset**2 / variance - 1) + velocity * offset / variance
