"""A public check that an estimator keeps the protocol's promises."""

from dataclasses import replace

import chex
import jax
import numpy as np

from fairpriv_jax.chernoff.estimate import noise_curves
from fairpriv_jax.chernoff.theory import gaussian_coefficient, information
from fairpriv_jax.ratio import Pair, RatioEstimator

_ROWS = (4000, 2000)


def check_estimator(estimator: RatioEstimator, *, tolerance: float = 0.15) -> None:
    """Raises `AssertionError`, naming the fault, unless the estimator passes on two Gaussians.

    It must work under `jit` and `vmap`, ignore padding, give log p1/p0 with the right sign and no
    term for the samples' sizes, and find C within the relative `tolerance`, with and without noise.
    """
    key, generator = jax.random.key(0), np.random.default_rng(0)
    x0, x1 = (generator.normal(mean, 1, (n, 2)).astype(np.float32) for mean, n in enumerate(_ROWS))
    rows = np.concatenate([x0, x1, np.zeros((500, 2), np.float32)])
    pair = Pair(rows, np.array(_ROWS), np.float32(0))  # type: ignore[arg-type]
    padded = replace(pair, rows=np.concatenate([rows[:-500], rows[-500:] + 7]))  # type: ignore[arg-type]
    probes = np.concatenate([x0[:200], x1[:200]])

    def score(pair: Pair) -> jax.Array:
        return estimator.log_ratio(estimator.fit(key, pair), probes)  # type: ignore[arg-type]

    both = jax.tree.map(lambda *leaves: np.stack(leaves), pair, padded)
    terms = np.asarray(jax.jit(jax.vmap(score))(both))
    chex.assert_shape(terms, (2, len(probes), None), custom_message="Return shape (rows, terms).")
    log_ratio, again = terms.sum(2)
    error = log_ratio - (probes.sum(1) - 1)
    _check(np.isfinite(log_ratio).all(), "The log ratio is not finite.")
    _check(np.allclose(log_ratio, again, atol=1e-3), "The fit depends on the padding rows.")
    _check(np.corrcoef(log_ratio, probes.sum(1))[0, 1] > 0, "The sign is that of log p0/p1.")
    _check(abs(np.median(error)) < 0.3, f"The log ratio is offset by {np.median(error):.2f}.")

    curves = noise_curves(key, [(x0, x1)], [0.0, 1.0], estimator=estimator)
    for variance, value in enumerate(curves.value[0], start=1):
        truth = information(gaussian_coefficient(np.zeros(2), variance, np.ones(2), variance)).value
        _check(
            abs(value / truth - 1) <= tolerance,
            f"C is {value:.3f}, where it should be {truth:.3f}.",
        )


def _check(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)
