"""A public check that an estimator keeps the protocol's promises."""

import chex
import jax
import numpy as np

from fairpriv_jax.chernoff.estimate import from_log_ratios
from fairpriv_jax.ratio import Pair, RatioEstimator

_SIZES = (4000, 2000)
_HELD_OUT = 2000  # rows of each sample


def check_estimator(estimator: RatioEstimator, *, tolerance: float = 0.15) -> None:
    """Checks an estimator against the protocol, on two Gaussians.

    It must work under `jit` and `vmap`, ignore padding, give log p1/p0 with the right sign and no
    term for the samples' sizes, and find the Chernoff information, with and without noise.

    Args:
        estimator: The estimator to check.
        tolerance: The largest relative error in Chernoff information.

    Raises:
        AssertionError: It fails. The message names the fault.

    Example:
        >>> chernoff.check_estimator(ratio.GaussianFit())  # doctest: +SKIP
    """
    # N(0, I) against N(1, I) in two columns: as they are, with other padding, and with noise.
    generator, noise_variances = np.random.default_rng(0), np.array([0, 0, 1], "f4")
    samples = np.vstack([generator.normal(mean, 1, (n, 2)) for mean, n in enumerate(_SIZES)])
    rows = np.array([np.vstack([samples, np.full((500, 2), fill)]) for fill in (0, 7, 0)], "f4")
    means = np.repeat([[0], [1]], _HELD_OUT, axis=0)
    errors = generator.normal(size=(len(means), 2))
    held_out = np.array([means + errors * (1 + v) ** 0.5 for v in noise_variances], "f4")

    def score(pair: Pair, x: jax.Array) -> jax.Array:
        return estimator.log_ratio(estimator.fit(jax.random.key(0), pair), x)

    pairs = Pair(rows, np.tile(_SIZES, (3, 1)), noise_variances)  # type: ignore[arg-type]
    terms = np.asarray(jax.jit(jax.vmap(score))(pairs, held_out))
    chex.assert_shape(terms, (3, len(means), None), custom_message="Return shape (rows, terms).")
    found, exact = terms.sum(2), (held_out.sum(2) - 1) / (1 + noise_variances[:, None])
    offset = np.median(found[0] - exact[0])
    _check(np.isfinite(found).all(), "The log ratio is not finite.")
    _check(np.allclose(found[0], found[1], atol=1e-3), "The fit depends on the padding rows.")
    _check(np.cov(found[0], exact[0])[0, 1] > 0, "The log ratio is flat, or has the wrong sign.")
    _check(abs(offset) < 0.3, f"The log ratio is offset by {offset:.2f}.")
    for case in 0, 2:
        # The exact ratio is read on the same rows, which cancels their sampling error.
        value, truth = (from_log_ratios(*np.split(f[case], 2)).value for f in (found, exact))
        _check(abs(value / truth - 1) <= tolerance, f"C is {value:.3f}, not {truth:.3f}.")


def _check(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)
