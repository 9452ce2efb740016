"""ε from dp-accounting's privacy loss distributions, on a grid that suits each case."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Literal

import numpy as np
from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, rdp
from dp_accounting.pld import pld_pmf
from dp_accounting.pld.privacy_loss_mechanism import AdjacencyType, GaussianPrivacyLoss
from scipy import optimize, special

from fairpriv_jax.errors import require
from fairpriv_jax.privacy.mechanism import Mechanism

_GRID_SHARE = 0.1  # of the standard deviation of a step's loss; ε's excess goes with its square
_MOST_POINTS = 50_000  # in one step's distribution
_MOST_COMPOSED_POINTS = 2_000_000
_TAIL_SHARE = 1e-5  # of δ, written off as infinite loss so that far tails need no grid
_ORDERS = [*np.arange(1.25, 12, 0.25), *np.unique(np.geomspace(12, 2048, 48).round())]
_SLACK = 0.003  # calibration lands within this share below its target


Accountant = Literal["pld", "rdp"]
"""Both give upper bounds. "pld" is within 1% of the truth; "rdp" is looser."""


def get_epsilon(
    *,
    noise_multiplier: float,
    sample_rate: float,
    steps: int,
    delta: float,
    accountant: Accountant = "pld",
) -> float:
    """ε of `steps` Poisson-sampled Gaussian steps, for adding or removing one row.

    Args:
        noise_multiplier: The noise's standard deviation over the clip norm.
        sample_rate: The chance that a step samples a row.
        steps: How many steps are taken.
        delta: δ, from 1e-10 to below 1.
        accountant: "pld" is within 1% of the truth, and "rdp" is looser.

    Returns:
        An upper bound on ε, which is infinite without noise.

    Example:
        >>> privacy.get_epsilon(noise_multiplier=1.0, sample_rate=0.01, steps=1000, delta=1e-5)
        1.8...
    """
    return account(
        [Mechanism(noise_multiplier, sample_rate, steps)], delta=delta, accountant=accountant
    )


def account(
    mechanisms: Sequence[Mechanism], *, delta: float, accountant: Accountant = "pld"
) -> float:
    """ε of running all `mechanisms` on the same rows, for adding or removing one row.

    Every rounding is pessimistic, so the result is an upper bound at any grid size.

    Args:
        mechanisms: Every release, with concrete numbers.
        delta: δ, from 1e-10 to below 1.
        accountant: "pld" is within 1% of the truth, and "rdp" is looser.

    Returns:
        An upper bound on ε, which is infinite if any release has no noise.

    Example:
        >>> counts, training = privacy.Mechanism(10.0), privacy.Mechanism(1.0, 0.01, 1000)
        >>> privacy.account([counts, training], delta=1e-5)
        1.8...
    """
    require(1e-10 <= delta < 1, f"delta must be from 1e-10 to below 1, not {delta}.")
    require(accountant in ("pld", "rdp"), f"accountant {accountant!r} is not pld or rdp.")
    active = [(s, q, steps) for s, q, steps in map(_checked, mechanisms) if q > 0 and steps > 0]
    if not active:
        return 0.0
    if any(sigma == 0 for sigma, _, _ in active):
        return math.inf
    if precision := sum(steps / sigma**2 for sigma, q, steps in active if q == 1):
        # Gaussians over all rows compose exactly.
        active = [(precision**-0.5, 1.0, 1), *(part for part in active if part[1] < 1)]
    if accountant == "rdp":
        return _rdp_epsilon(active, delta)
    return _pld_epsilon(tuple(active), float(delta))


@lru_cache(maxsize=1024)  # a run accounts again for what it has just calibrated
def _pld_epsilon(active: Sequence[tuple[float, float, int]], delta: float) -> float:
    total_steps = sum(steps for _, _, steps in active)
    log_tail = math.log(_TAIL_SHARE * delta / total_steps)
    interval = _grid_interval(active, log_tail)
    if interval > 1:  # losses in the tens of thousands, which would overflow
        return math.inf
    epsilons: list[float] = []
    for adding in (False, True) if active[-1][1] < 1 else (False,):
        parts = [_one_step(s, q, adding, interval, log_tail).self_compose(n) for s, q, n in active]
        whole = reduce(lambda a, b: pld_pmf.compose_pmfs(a, b, 1e-15), parts)
        # The other direction is seldom the worse, and checking that is quicker than solving it.
        if not epsilons or whole.get_delta_for_epsilon(epsilons[0]) > delta:
            epsilons.append(whole.get_epsilon_for_delta(delta))
    return float(max(epsilons))


def calibrate(
    mechanisms: Callable[[float], Sequence[Mechanism]],
    *,
    target_epsilon: float,
    target_delta: float,
    start: float = 1.0,
    accountant: Accountant = "pld",
) -> tuple[float, float]:
    """Finds the noise scale at which `mechanisms(scale)` spends just under `target_epsilon`.

    Args:
        mechanisms: Gives every release at a scale. A larger scale must spend less.
        target_epsilon: The most that may be spent. If no noise reaches it, `InputError` is raised.
        target_delta: δ, from 1e-10 to below 1.
        start: The first scale to try. One near the answer saves time.
        accountant: "pld" is within 1% of the truth, and "rdp" is looser.

    Returns:
        The scale and the ε spent, which never exceeds the target and is within 0.3% of it.

    Example:
        >>> privacy.calibrate(lambda s: [privacy.Mechanism(s)], target_epsilon=1, target_delta=1e-5)
        (3.7..., 0.99...)
    """
    require(0 < target_epsilon < math.inf, f"epsilon must be positive, not {target_epsilon}.")
    aim, spent = target_epsilon * (1 - _SLACK / 2), {}

    def excess(log_scale: float) -> float:
        """Nearly a line. It is 0 across the accepted band, which stops the root finder there."""
        if (scale := math.exp(log_scale)) not in spent:
            spent[scale] = account(mechanisms(scale), delta=target_delta, accountant=accountant)
        if 1 - _SLACK <= spent[scale] / target_epsilon <= 1:
            return 0.0
        return math.log(np.clip(spent[scale] / aim, 1e-3, 1e3))

    near = math.log(start)
    # Ever longer strides find a bracket. They are short downward, where accounting is slow.
    for stride in 1.5 * 2.0 ** np.arange(40):
        far = near + np.clip(stride * excess(near), -math.log(2), math.log(10))
        if excess(near) * excess(far) <= 0:
            optimize.brentq(excess, near, far, xtol=1e-6)
            break
        near = far
    enough = [(scale, epsilon) for scale, epsilon in spent.items() if epsilon <= target_epsilon]
    require(enough, f"No noise reaches epsilon {target_epsilon}; ask for a larger one.")
    return min(enough)


def _checked(mechanism: Mechanism) -> tuple[float, float, int]:
    sigma, q, steps = mechanism.noise_multiplier, mechanism.sample_rate, mechanism.steps
    require(0 <= sigma < math.inf, f"noise_multiplier must be finite and 0 or more, not {sigma}.")
    require(0 <= q <= 1, f"sample_rate must be from 0 to 1, not {q}.")
    require(steps >= 0 and steps % 1 == 0, f"steps must be a whole number from 0, not {steps}.")
    return float(sigma), float(q), int(steps)


def _one_step(
    sigma: float, q: float, adding: bool, interval: float, log_tail: float
) -> pld_pmf.DensePLDPmf:
    """dp-accounting's own distribution, from a curve of δ that is computed without its loop."""
    bounds = GaussianPrivacyLoss(
        sigma,
        log_mass_truncation_bound=log_tail,
        sampling_prob=q,
        adjacency_type=AdjacencyType.ADD if adding else AdjacencyType.REMOVE,
    ).connect_dots_bounds()
    low, high = (
        math.floor(bounds.epsilon_lower / interval),
        math.ceil(bounds.epsilon_upper / interval),
    )
    epsilons, sign = np.arange(low, high + 1) * interval, -1 if adding else 1
    # Sampling turns δ at each ε into a multiple of the plain Gaussian's δ at another.
    with np.errstate(all="ignore"):
        # ratio = 1 + (exp(±ε) − 1)/q, whose logarithm must survive a loss in the thousands.
        losses = sign * epsilons
        log_ratio = np.where(losses > 40, losses - math.log(q), np.log1p(np.expm1(losses) / q))
        plain = sign * log_ratio if q < 1 else epsilons
        cut = 0.5 / sigma - sigma * plain
        deltas = q * (special.ndtr(cut) - np.exp(plain + special.log_ndtr(cut - 1 / sigma)))
        if q < 1:
            deltas *= np.exp(log_ratio + epsilons) if adding else 1
            deltas = np.where(log_ratio > -np.inf, deltas, 0 if adding else -np.expm1(epsilons))
    return pld_pmf.create_pmf_pessimistic_connect_dots_fixed_gap(
        interval, low, high, deltas.clip(0, 1)
    ).to_dense_pmf()


def _rdp_epsilon(active: list[tuple[float, float, int]], delta: float) -> float:
    total = rdp.RdpAccountant(orders=_ORDERS)
    for sigma, q, steps in active:
        total.compose(PoissonSampledDpEvent(q, GaussianDpEvent(sigma)), steps)
    return float(total.get_epsilon(delta))


def _grid_interval(active: Sequence[tuple[float, float, int]], log_tail: float) -> float:
    """A spacing that resolves the average step's loss, unless that would take too many points."""
    z = np.linspace(-1, 1, 201) * math.sqrt(-2 * log_tail)
    density = special.softmax(-(z**2) / 2)
    variance = widest = 0.0
    for sigma, q, steps in active:
        # The loss at outputs drawn without the row, then with it.
        exponent = np.concatenate([z - 0.5 / sigma, z + 0.5 / sigma]) / sigma
        loss = np.logaddexp(math.log1p(-q) if q < 1 else -np.inf, math.log(q) + exponent)
        weights = np.concatenate([(1 - q) * density, q * density])
        variance += steps * weights @ (loss - weights @ loss) ** 2
        widest = max(widest, np.ptp(loss))
    total_steps = sum(steps for _, _, steps in active)
    return max(
        _GRID_SHARE * min(math.sqrt(variance / max(total_steps, 10)), 1.0),
        widest / _MOST_POINTS,
        20 * math.sqrt(variance) / _MOST_COMPOSED_POINTS,
        max(total_steps * 1e-13, 1e-9),  # any finer, and rounding errors pile up over the steps
    )
