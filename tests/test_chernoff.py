import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy import optimize, stats

from fairpriv_jax import InputError, chernoff, chernoff_information
from fairpriv_jax.chernoff import Difference, Verdict
from fairpriv_jax.chernoff.readout import Scores
from fairpriv_jax.core import pytree
from fairpriv_jax.networks import JointNetwork
from fairpriv_jax.ratio import Classifier, GaussianFit, Logistic, NaiveBayes, TimeScore

KEY = jax.random.key(0)
TRUTH = 1.0066


def gaussians(seed, rows=10_000):
    z0, z1 = np.random.default_rng(seed).normal(size=(2, rows, 5))
    return z0 * 0.5**0.5, z1 + 1


def exact_scores(seed, shift, sizes):
    """Log ratios at samples of N(0, 1) against N(shift, 1), where C = shift² / 8."""
    x = np.random.default_rng(seed).normal(shift * np.repeat([0, 1], sizes))
    return np.split(shift * x - shift**2 / 2, sizes[:1])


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


def test_a_signal_between_two_nearly_equal_columns_is_found():
    x0, x1 = gaussians(20)
    for x in x0, x1:
        x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    assert chernoff_information(KEY, x0, x1).value == pytest.approx(TRUTH, rel=0.05)


def test_a_pattern_too_fine_for_the_network_is_not_reported_with_confidence():
    x = np.random.default_rng(21).uniform(0, 8, (20_000, 2))
    black = x.astype(int).sum(1) % 2 == 1
    estimate = chernoff_information(KEY, x[black], x[~black])
    assert not estimate.reliable
    assert estimate.lower > 0.5


def test_the_interval_reaches_up_to_a_support_that_ends():
    x0, x1 = np.random.default_rng(22).exponential(size=(2, 10_000))
    estimate = chernoff.from_log_ratios(*(np.where(x > 1, 1, -np.inf) for x in (x0, x1 + 1)))
    assert estimate.lower < 1 < estimate.upper


def test_one_distribution_has_no_information():
    assert chernoff_information(KEY, gaussians(15)[0], gaussians(16)[0]).upper < 0.01


def test_separated_samples_and_ties_give_only_a_bound():
    x0, x1 = gaussians(17)
    apart = chernoff_information(KEY, x0, x1 + 20)
    assert (apart.reliable, apart.upper) == (False, np.inf)
    assert 3 < apart.lower < np.log(10_000) / 2
    assert re.fullmatch(r"at least 3.\d+ .*overlap.*", str(apart))
    assert "ties" in chernoff_information(KEY, np.maximum(x0, -0.45), x1).reason


def test_curves_match_the_closed_form_for_pairs_of_different_sizes():
    x0, x1 = gaussians(18)
    curves = chernoff.noise_curves(KEY, [(x0, x1), (x1[:4001], x0)], [0.1, 0.5, 2.0])
    np.testing.assert_allclose(curves.value, [[0.8659, 0.5563, 0.2381]] * 2, rtol=0.08)


def test_the_interval_covers_the_truth_despite_a_miscalibrated_ratio():
    estimates = []
    for seed in range(100):
        at_x0, at_x1 = exact_scores(seed, 2.0, (3000, 500))
        estimates.append(chernoff.from_log_ratios(at_x0 + 1.5, at_x1 + 1.5))
    assert np.mean([e.lower < 0.5 < e.upper for e in estimates]) >= 0.9
    assert np.median([e.upper - e.lower for e in estimates]) < 0.2


def test_a_failed_fit_is_a_status():
    @pytree
    class Broken(GaussianFit):
        def log_ratio(self, fitted, x):
            return x[:, :1] * np.nan

    estimate = chernoff_information(KEY, *gaussians(0, 200), estimator=Broken())
    assert (estimate.reliable, estimate.lower) == (False, 0)
    assert "NaN" in estimate.reason


@pytest.mark.parametrize(
    "estimator", [TimeScore(), Classifier(), GaussianFit(), NaiveBayes(), Logistic()]
)
def test_every_estimator_conforms(estimator):
    chernoff.check_estimator(estimator)


def test_the_conformance_check_catches_a_wrong_sign_and_a_read_of_the_padding():
    @pytree
    class Backwards(GaussianFit):
        def log_ratio(self, fitted, x):
            return -fitted.log_ratio(x)

    @pytree
    class Greedy(GaussianFit):
        def fit(self, key, pair):
            return super().fit(key, replace(pair, sizes=pair.sizes.at[1].add(500)))

    for estimator, fault in (Backwards(), "sign"), (Greedy(), "padding"):
        with pytest.raises(AssertionError, match=fault):
            chernoff.check_estimator(estimator)


def test_the_papers_recipe_has_the_right_sign_and_size():
    # A narrower network and a higher rate than the paper's, to be quick.
    paper = chernoff.paper_recipe(steps=1500)
    training = replace(paper.estimator.training, learning_rate=2e-3)
    quick = replace(paper.estimator, training=training, network=JointNetwork(width=32))
    chernoff.check_estimator(quick)
    shapes = jax.eval_shape(JointNetwork().init, KEY, np.ones((1, 2)), np.ones((1, 1)))
    layers = [(3, 256), (256, 512), *[(256, 256)] * 4, (256, 1), (256, 2)]
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == sum((i + 1) * o for i, o in layers)


def test_the_papers_read_out_is_algorithm_2():
    at_x0, at_x1 = exact_scores(0, 2.0, (3000, 500))
    terms = np.concatenate([at_x0, at_x1])[:, None]
    scores = Scores(terms, terms, np.repeat(np.eye(2), [3000, 500], axis=1))
    best = optimize.minimize_scalar(lambda u: np.log(np.exp(u * at_x0).mean()), bounds=(0, 1))
    estimate = chernoff.paper_recipe().read_out(scores)
    assert (estimate.value, estimate.u) == pytest.approx((-best.fun, best.x), rel=1e-3)


def test_moving_both_thresholds_removes_the_papers_free_fairness():
    z = np.random.default_rng(0).normal(size=(4, 100_000))
    case_2 = [(3 * z[0] - 4.2, 3 * z[1] + 1.3), (0.25 * z[2] + 0.3, 0.25 * z[3] + 2.7)]
    curves = chernoff.trade_off_curves(KEY, case_2, [0, 0.5, 1, 2], classifier=NaiveBayes())
    np.testing.assert_allclose(curves.one_group[:2, 0], [0.750, 0.852], atol=0.007)
    np.testing.assert_allclose(curves.front[:, 0], [0.877, 0.867, 0.840, 0.797], atol=0.003)
    assert curves.slope(curves.one_group)[0] > 2 * curves.slope(curves.front)[0] > 0


def test_the_false_positive_gap_by_hand():
    z = np.random.default_rng(1).normal(size=(4, 50_000))
    groups = [(z[0, :25_000], z[1] + 1), (z[2], z[3] + 3)]
    gap = chernoff.trade_off_curves(KEY, groups, [0], metric="fpr").gap[0, -1]
    assert gap == pytest.approx(stats.norm.sf(0.5 - np.log(2)) - stats.norm.sf(1.5), abs=0.01)


@pytest.mark.parametrize(
    ("values", "half_width", "expected"),
    [
        ([0.1, 0.3, 0.5], 0.05, Verdict.RISES),
        ([-0.1, -0.3, -0.5], 0.05, Verdict.RISES),
        ([0.5, 0.3, 0.0], 0.05, Verdict.FALLS),
        ([1.0, 0.1, 0.15], 0.01, Verdict.FALLS),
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
