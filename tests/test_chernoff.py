import jax
import numpy as np
import pytest
from scipy import optimize, stats

from fairpriv_jax import InputError, chernoff, chernoff_information
from fairpriv_jax.chernoff import Difference, Verdict
from fairpriv_jax.ratio import GaussianFit

KEY = jax.random.key(0)
TRUTH = 1.0066
read_out = jax.jit(chernoff.read_out)


def gaussians(seed, rows=10_000):
    z0, z1 = np.random.default_rng(seed).normal(size=(2, rows, 5))
    return z0 * 0.5**0.5, z1 + 1


def exact_scores(seed, shift, sizes):
    """Log ratios and membership for N(0, 1) against N(shift, 1), where C = shift² / 8."""
    labels = np.repeat([0, 1], sizes)
    x = np.random.default_rng(seed).normal(shift * labels)
    return (shift * x - shift**2 / 2)[:, None], np.stack([1.0 - labels, labels])


@pytest.mark.parametrize("seed", [11, 12])
def test_the_papers_gaussians(seed):
    estimate = chernoff_information(jax.random.key(seed), *gaussians(seed))
    assert estimate.reliable
    assert estimate.value == pytest.approx(TRUTH, rel=0.05)
    assert estimate.u == pytest.approx(0.5816, abs=0.02)
    assert estimate.lower < estimate.value < estimate.upper < estimate.lower + 0.2


def test_heavy_tails_units_and_useless_columns_do_not_matter():
    def disguised(x):
        x = np.sinh(2 * x) * [1e-6, 1, 1e3, 1e9, 1] + [0, 0, 0, 0, 1e9]
        return np.column_stack([x, x[:, 0], np.full(len(x), 3.0)])

    estimate = chernoff_information(KEY, *map(disguised, gaussians(13)))
    assert estimate.value == pytest.approx(TRUTH, rel=0.06)


def test_the_network_finds_what_gaussians_cannot():
    # Two humps against one, with equal means and variances.
    grid = np.linspace(-8, 8, 4001)
    hump = stats.norm(0.95, (1 - 0.95**2) ** 0.5)
    p0, p1 = stats.norm.pdf(grid), (hump.pdf(grid) + hump.pdf(-grid)) / 2
    coefficient = optimize.minimize_scalar(
        lambda u: np.trapezoid(p0 ** (1 - u) * p1**u, grid), bounds=(0, 1)
    )
    generator = np.random.default_rng(14)
    x0, x1 = generator.normal(size=(2, 10_000, 5))
    x1[:, :3] = generator.choice([-1, 1], (10_000, 3)) * hump.rvs((10_000, 3), generator)
    truth = -3 * np.log(coefficient.fun)
    assert chernoff_information(KEY, x0, x1).value == pytest.approx(truth, rel=0.12)
    assert chernoff_information(KEY, x0, x1, estimator=GaussianFit()).value < 0.02


def test_one_distribution_has_no_information():
    assert chernoff_information(KEY, gaussians(15)[0], gaussians(16)[0]).upper < 0.01


def test_separated_samples_and_ties_give_only_a_bound():
    x0, x1 = gaussians(17)
    apart = chernoff_information(KEY, x0, x1 + 20)
    assert (apart.reliable, apart.upper, apart.value) == (False, np.inf, apart.lower)
    assert 3 < apart.value < np.log(10_000) / 2
    assert "overlap" in apart.reason
    assert "ties" in chernoff_information(KEY, np.maximum(x0, 0), np.maximum(x1, 0)).reason


def test_curves_match_the_closed_form_for_pairs_of_different_sizes():
    x0, x1 = gaussians(18)
    curves = chernoff.noise_curves(KEY, [(x0, x1), (x1[:4001], x0)], [0.1, 0.5, 2.0])
    np.testing.assert_allclose(curves.value, [[0.8659, 0.5563, 0.2381]] * 2, rtol=0.08)


def test_the_interval_covers_the_truth_despite_a_miscalibrated_ratio():
    estimates = []
    for seed in range(100):
        scores, membership = exact_scores(seed, 2.0, (3000, 500))
        estimates.append(read_out(scores + 1.5, membership))
    assert np.mean([e.lower < 0.5 < e.upper for e in estimates]) >= 0.9
    assert np.median([e.upper - e.lower for e in estimates]) < 0.2


def test_a_failed_fit_is_a_status():
    scores, membership = exact_scores(0, 2.0, (3000, 500))
    scores[0] = np.nan
    estimate = read_out(scores, membership)
    assert (estimate.reliable, estimate.value) == (False, 0)


@pytest.mark.parametrize(
    ("values", "half_width", "expected"),
    [
        ([0.1, 0.3, 0.5], 0.05, Verdict.RISES),
        ([-0.1, -0.3, -0.5], 0.05, Verdict.RISES),
        ([0.5, 0.3, 0.0], 0.05, Verdict.FALLS),
        ([0.5, 0.0, -0.2], 0.05, Verdict.CROSSES),
        ([0.2, 0.21, 0.2], 0.01, Verdict.FLAT),
        ([0.1, 0.3, 0.5], 0.3, Verdict.CANNOT_TELL),
        ([0.1], 0.001, Verdict.CANNOT_TELL),
    ],
)
def test_a_verdict_needs_the_intervals_support(values, half_width, expected):
    value = np.array(values)
    curve = Difference(value, value - half_width, value + half_width, np.ones(len(value), bool))
    assert chernoff.verdict(curve) == expected


@pytest.mark.parametrize(
    ("x1", "cause"),
    [(np.full((50, 5), np.nan), "NaN"), (np.ones((50, 4)), "columns"), (np.ones((0, 5)), "0 rows")],
)
def test_bad_samples_are_refused(x1, cause):
    with pytest.raises(InputError, match=cause):
        chernoff_information(KEY, gaussians(0, 50)[0], x1)
