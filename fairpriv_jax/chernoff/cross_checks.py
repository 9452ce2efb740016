"""Two simple models that check a network's estimate: fitted Gaussians, and nearest neighbours."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from scipy.spatial import KDTree

from fairpriv_jax.chernoff.readout import error_rate_bound
from fairpriv_jax.chernoff.status import Estimate, Status
from fairpriv_jax.chernoff.theory import gaussian_coefficient, information

_MOST_NEIGHBOUR_COLUMNS = 6  # beyond this, neighbours see less than the network does
_NEIGHBOUR_ROWS = 5000
_VOTERS = 7


def reviewed(
    generator: np.random.Generator,
    curves: Estimate,
    samples: Sequence[tuple[np.ndarray, np.ndarray]],
    noise_variances: Sequence[float],
) -> Estimate:
    """`curves` has a row for each pair of samples, and a column for each noise variance."""
    guesses = np.array([_gaussian_guesses(*pair, noise_variances) for pair in samples])
    floors = np.array(
        [[_neighbour_bound(generator, pair, v) for v in noise_variances] for pair in samples]
    )
    curves = _drawn_toward(curves, guesses)
    missed = floors > curves.upper
    raised = replace(
        curves,
        value=np.where(missed, floors, curves.value),  # type: ignore[arg-type]
        lower=np.where(missed, floors, curves.lower),  # type: ignore[arg-type]
    )
    return jax.device_get(raised.doubted(missed, Status.MISSED))


def _neighbour_bound(
    generator: np.random.Generator, pair: tuple[np.ndarray, np.ndarray], noise_variance: float
) -> float:
    """The lower bound on C that a vote of neighbours proves. It sees patterns too fine to fit."""
    if pair[0].shape[1] > _MOST_NEIGHBOUR_COLUMNS:
        return 0.0
    count = min(*map(len, pair), _NEIGHBOUR_ROWS)
    rows = np.stack([generator.choice(x, count, replace=False) for x in pair])
    rows = generator.normal(rows, noise_variance**0.5)
    asked, voters = np.split(rows / (rows.std((0, 1)) + 1e-30), [count // 4], axis=1)
    _, nearest = KDTree(np.concatenate(voters)).query(asked, _VOTERS)
    votes = (nearest >= voters.shape[1]).mean(-1) > 0.5
    return float(error_rate_bound(np.array([votes[0].sum(), (~votes[1]).sum()]), count // 4))


def _gaussian_guesses(x0: np.ndarray, x1: np.ndarray, noise_variances: Sequence[float]) -> list:
    floor, eye = 1e-6 * np.concatenate([x0, x1]).var(0) + 1e-12, np.eye(x0.shape[1])
    (m0, c0), (m1, c1) = ((x.mean(0), np.cov(x.T) + floor * eye) for x in (x0, x1))
    return [_gaussian_information(m0, c0 + v * eye, m1, c1 + v * eye) for v in noise_variances]


@jax.jit
def _gaussian_information(*moments: jax.Array) -> jax.Array:
    return information(gaussian_coefficient(*moments)).value


def _drawn_toward(estimate: Estimate, guess: np.ndarray) -> Estimate:
    """Moves each value toward a Gaussian fit's, by at most about one standard error.

    The rows that overlap grow few at large C, while a model uses them all. So the model settles
    what those rows cannot, and where there are almost none it is the only guess.
    """
    distance = np.nan_to_num(guess - estimate.value)
    trust = np.minimum(((estimate.value - estimate.lower) / 2) ** 2 / (distance**2 + 1e-30), 1.0)
    trust = np.where(estimate.status == Status.SEPARATED, 1.0, trust)
    value = np.clip(estimate.value + trust * distance, estimate.lower, estimate.upper)
    return replace(estimate, value=value)
