"""The default estimator: a time-score network, integrated by diffrax.

A bridge leads from P0 at t = 0 to P1 at t = 1, so log p1/p0 is the integral over t of its time
score ∂/∂t log p_t(x).
"""

from dataclasses import field
from typing import Any

import diffrax
import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.networks import TimeScoreNetwork
from fairpriv_jax.ratio.losses import Bridge, Loss, matching_and_classification, noisy_line
from fairpriv_jax.ratio.protocol import Pair
from fairpriv_jax.ratio.training import Preconditioner, Training, fit_preconditioner

_FIXED_STEPS = 4


@pytree
class TimeScore:
    """The default estimator: a network learns a bridge's time score, and diffrax integrates it.

    Attributes:
        training: The optimiser's settings.
        network: A flax module from x (n, d) and t (n, 1) to parts (n, k) that sum to the score.
        bridge: Takes t to (a, b, k), where x_t = a·x0 + b·x1 + √k·z.
        loss: Takes a key, the bound network, rows (2, batch, d) and the bridge to a scalar.
        precondition: Whether the network sees warped and whitened rows. The log ratio of
            Gaussians fitted to those rows is then a second term.
        tolerance: Makes the integral adaptive, which a score that is sharp in t needs. Without
            it, the integral takes four midpoint steps.
        cross_check: Whether fitted Gaussians and nearest neighbours check the estimate.

    Example:
        >>> ratio.TimeScore(ratio.Training(steps=2000), tolerance=1e-3).training.steps
        2000
    """

    training: Training = field(default_factory=Training)
    network: nn.Module = field(default=TimeScoreNetwork(), metadata=STATIC)
    bridge: Bridge = field(default=noisy_line, metadata=STATIC)
    loss: Loss = field(default=matching_and_classification, metadata=STATIC)
    precondition: bool = field(default=True, metadata=STATIC)
    tolerance: float | None = field(default=None, metadata=STATIC)
    cross_check: bool = field(default=True, metadata=STATIC)

    def fit(self, key: PRNGKeyArray, pair: Pair) -> tuple[Preconditioner | None, PyTree]:
        prepare_key, init_key, train_key = jax.random.split(key, 3)
        prepare = fit_preconditioner(prepare_key, pair) if self.precondition else None

        def loss(key: PRNGKeyArray, network: nn.Module, rows: Array) -> Array:
            return self.loss(key, network, prepare(rows) if prepare else rows, self.bridge)

        params = self.network.init(init_key, pair.rows[:1], jnp.zeros((1, 1)))
        return prepare, self.training.run(train_key, self.network, params, pair, loss)

    def log_ratio(self, fitted: tuple, x: Float[Array, "n d"]) -> Float[Array, "n terms"]:
        prepare, params = fitted
        if prepare is None:
            return self._integral(params, x)
        gaussian = prepare.gaussians.log_ratio(prepare.warp(x))
        # The terms sum to the network's estimate, and the read-out can shrink the second.
        return jnp.hstack([gaussian, self._integral(params, prepare(x)) - gaussian])

    def _integral(self, params: PyTree, x: Array) -> Float[Array, "n 1"]:
        def time_score(t: Any, _: Array, x: Array) -> Array:
            return self.network.bind(params)(x, jnp.full((len(x), 1), t)).sum(1, keepdims=True)

        controller: diffrax.AbstractStepSizeController = diffrax.ConstantStepSize()
        if self.tolerance:
            controller = diffrax.PIDController(rtol=self.tolerance, atol=self.tolerance)
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(time_score),
            diffrax.Tsit5() if self.tolerance else diffrax.Midpoint(),
            t0=0.0,
            t1=1.0,
            dt0=1 / _FIXED_STEPS,
            y0=jnp.zeros((len(x), 1)),
            args=x,
            stepsize_controller=controller,
            max_steps=256,
            throw=False,
        )
        return solution.ys[-1]
