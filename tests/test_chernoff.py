"""Samples have 20,000 rows of five columns, and log ratios 4,000, so that programs are shared."""

import re
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

from fairpriv_jax import InputError, chernoff, chernoff_information
from fairpriv_jax.chernoff import Difference, Verdict
from fairpriv_jax.chernoff.readout import Scores
from fairpriv_jax.core import pytree
from fairpriv_jax.networks import JointNetwork
from fairpriv_jax.ratio import Classifier, GaussianFit, Logistic, NaiveBayes, TimeScore, Training

KEY = jax.random.key(0)
TRUTH = 1.0066
# These differ from the default only in traced numbers.
BRIEF = TimeScore(Training(until=0.05))
DEAD = TimeScore(Training(until=0.0))  # the network starts out as 0 everywhere


def gaussians(seed, rows=10_000):
    z0, z1 = np.random.default_rng(seed).normal(size=(2, rows, 5))
    return z0 * 0.5**0.5, z1 + 1


def exact_scores(seed):
    """Log ratios at samples of N(0, 1) against N(2, 1), where C = 0.5."""
    x = np.random.default_rng(seed).normal(np.repeat([0, 2], [3400, 600]))
    return np.split(2 * x - 2, [3400])


def by_quadrature(p0, p1):
    """Chernoff information, from two densities on an even grid."""
    p0, p1 = p0 / p0.sum(), p1 / p1.sum()
    least = optimize.minimize_scalar(lambda u: np.sum(p0 ** (1 - u) * p1**u), bounds=(0, 1))
    return -np.log(least.fun)


def humps():
    """Three columns have two humps against one, with equal means and variances."""
    generator, grid = np.random.default_rng(14), np.linspace(-8, 8, 4001)
    hump = stats.norm(0.95, (1 - 0.95**2) ** 0.5)
    x0, x1 = generator.normal(size=(2, 10_000, 5))
    x1[:, :3] = generator.choice([-1, 1], (10_000, 3)) * hump.rvs((10_000, 3), generator)
    return x0, x1, 3 * by_quadrature(stats.norm.pdf(grid), hump.pdf(grid) + hump.pdf(-grid))


def cross():
    """Two columns have a correlation of ±0.95 at random, so that no column alone shows it."""
    generator, (a, b) = np.random.default_rng(23), np.ogrid[-6:6:301j, -6:6:301j]
    spread = (1 - 0.95**2) ** 0.5
    x0, x1 = generator.normal(size=(2, 10_000, 5))
    x1[:, 1] = generator.choice([-0.95, 0.95], 10_000) * x1[:, 0] + spread * x1[:, 1]
    arms = stats.norm.pdf(b, 0.95 * a, spread) + stats.norm.pdf(b, -0.95 * a, spread)
    return x0, x1, by_quadrature(stats.norm.pdf(a) * stats.norm.pdf(b), stats.norm.pdf(a) * arms)


def checkerboard():
    """The last three columns follow from the first two, and not linearly."""
    x = np.random.default_rng(21).uniform(0, 8, (20_000, 2))
    black, rows = x.astype(int).sum(1) % 2 == 1, np.column_stack([x, x**2, x.prod(1)])
    return rows[black], rows[~black]


@pytest.mark.slow
def test_the_papers_gaussians():
    estimate = chernoff_information(jax.random.key(11), *gaussians(11))
    assert estimate.reliable
    assert estimate.value == pytest.approx(TRUTH, rel=0.05)
    assert estimate.u == pytest.approx(0.5816, abs=0.02)
    assert estimate.lower < estimate.value < estimate.upper < estimate.lower + 0.2


@pytest.mark.slow
@pytest.mark.parametrize("case", [humps, cross])
def test_the_network_finds_what_a_dead_one_cannot(case):
    x0, x1, truth = case()
    estimate = chernoff_information(KEY, x0, x1)
    assert estimate.reliable
    assert estimate.value == pytest.approx(truth, rel=0.12)
    assert chernoff_information(KEY, x0, x1, estimator=DEAD).value < truth / 2


@pytest.mark.slow
def test_heavy_tails_units_and_useless_columns_do_not_matter():
    def disguised(x):
        x = np.sinh(2 * x) * [1e-6, 1, 1e3, 1e9, 1] + [0, 0, 0, 0, 1e9]
        return np.column_stack([x, x[:, 0], np.full(len(x), 3.0)])

    estimate = chernoff_information(KEY, *map(disguised, gaussians(13)), estimator=BRIEF)
    assert estimate.value == pytest.approx(TRUTH, rel=0.06)


@pytest.mark.slow
def test_a_signal_between_two_nearly_equal_columns_is_found():
    x0, x1 = gaussians(20)
    for x in x0, x1:
        x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    estimate = chernoff_information(KEY, x0, x1, estimator=BRIEF)
    assert estimate.value == pytest.approx(TRUTH, rel=0.05)


@pytest.mark.slow
def test_a_pattern_too_fine_for_the_network_is_not_reported_with_confidence():
    estimate = chernoff_information(KEY, *checkerboard(), estimator=BRIEF)
    assert "neighbours" in estimate.reason
    assert estimate.lower > 0.5


@pytest.mark.slow
def test_one_distribution_has_no_information():
    assert chernoff_information(KEY, gaussians(15)[0], gaussians(16)[0]).upper < 0.01


@pytest.mark.slow
def test_separated_samples_and_ties_give_only_a_bound():
    x0, x1 = gaussians(17)
    apart = chernoff_information(KEY, x0, x1 + 20, estimator=BRIEF)
    assert (apart.reliable, apart.upper) == (False, np.inf)
    assert 3 < apart.lower < np.log(10_000) / 2
    assert re.fullmatch(r"at least 3.\d+ .*overlap.*", str(apart))
    assert "ties" in chernoff_information(KEY, np.maximum(x0, -0.45), x1, estimator=BRIEF).reason


@pytest.mark.slow
def test_a_failed_fit_is_a_status():
    broken = TimeScore(replace(BRIEF.training, learning_rate=np.nan))
    estimate = chernoff_information(KEY, *gaussians(0), estimator=broken)
    assert (estimate.reliable, estimate.lower) == (False, 0)
    assert "NaN" in estimate.reason


@pytest.mark.slow
def test_curves_match_the_closed_form_for_pairs_of_different_sizes():
    (x0, x1), noises, truths = gaussians(18), [0.1, 0.5, 2.0], [0.8659, 0.5563, 0.2381]
    pairs = [(x0, x1), (x1[:4001], x0)]
    curves = chernoff.noise_curves(KEY, pairs, noises, estimator=GaussianFit())
    np.testing.assert_allclose(curves.value, [truths] * 2, rtol=0.08)
    curves = chernoff.noise_curves(KEY, pairs[:1], noises[::2], estimator=BRIEF)
    np.testing.assert_allclose(curves.value, [truths[::2]], rtol=0.08)


@pytest.mark.slow
def test_any_estimator_may_ask_for_cross_checks_of_the_default_read_out(monkeypatch):
    pairs = [checkerboard(), gaussians(0, 200)]
    assert chernoff.noise_curves(KEY, pairs, [0], estimator=GaussianFit()).upper[0, 0] < 0.01
    monkeypatch.setattr(GaussianFit, "cross_check", True, raising=False)
    assert chernoff.noise_curves(KEY, pairs, [0], estimator=GaussianFit()).lower[0, 0] > 0.5
    assert not chernoff.paper_recipe().cross_checked


class KnownScore(nn.Module):
    """∂/∂t log p_t in each column, where p_t is N(t, 1 + growth·t)."""

    growth: float

    def __call__(self, x, t):
        variance = 1 + self.growth * t
        z = (x - t) / variance
        return z + self.growth * (z**2 - 1 / variance) / 2


@pytest.mark.parametrize(("growth", "tolerance"), [(0.0, None), (30.0, 1e-5)])
def test_the_integral_of_a_known_time_score_is_the_log_ratio(growth, tolerance):
    # Midpoint steps are exact for the linear score, and far out for the sharp one.
    x = np.random.default_rng(0).normal(size=(50, 2)).astype(np.float32)
    estimator = TimeScore(network=KnownScore(growth), precondition=False, tolerance=tolerance)
    exact = stats.norm.logpdf(x, 1, (1 + growth) ** 0.5) - stats.norm.logpdf(x)
    integral = jax.jit(estimator.log_ratio)((None, {}), x)
    np.testing.assert_allclose(integral, exact.sum(1, keepdims=True), atol=1e-3)


def test_the_interval_reaches_up_to_a_support_that_ends():
    x0, x1 = np.random.default_rng(22).exponential(size=(2, 2000))
    estimate = chernoff.from_log_ratios(*(np.where(x > 1, 1, -np.inf) for x in (x0, x1 + 1)))
    assert estimate.lower < 1 < estimate.upper


def test_the_interval_covers_the_truth_despite_a_miscalibrated_ratio():
    scores = map(exact_scores, range(100))
    estimates = [chernoff.from_log_ratios(at_x0 + 1.5, at_x1 + 1.5) for at_x0, at_x1 in scores]
    assert np.mean([e.lower < 0.5 < e.upper for e in estimates]) >= 0.9
    assert np.median([e.upper - e.lower for e in estimates]) < 0.2


def quick_paper_estimator():
    """A narrower network and a higher rate than the paper's."""
    paper = chernoff.paper_recipe(steps=300).estimator
    training = replace(paper.training, learning_rate=1e-2)
    return replace(paper, training=training, network=JointNetwork(width=16))


@pytest.mark.parametrize(
    "estimator",
    [
        GaussianFit(),
        NaiveBayes(),
        Logistic(),
        pytest.param(TimeScore(Training(steps=100)), marks=pytest.mark.slow),
        pytest.param(Classifier(Training(steps=100)), marks=pytest.mark.slow),
        pytest.param(quick_paper_estimator(), marks=pytest.mark.slow, id="paper"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_estimator_conforms(estimator):
    chernoff.check_estimator(estimator)


@pytree
class Faulty:
    """The exact log ratio of the conformance check's pair, until a field is changed."""

    slopes: tuple = (1.0, 1.0)
    offset: float = 0.0
    padding: float = 0.0

    def fit(self, key, pair):
        return self.offset + self.padding * pair.rows[-1, 0]

    def log_ratio(self, fitted, x):
        return (x - 0.5) * jnp.array(self.slopes) + fitted


@pytest.mark.parametrize(
    ("estimator", "fault"),
    [
        (Faulty(offset=np.nan), "finite"),
        (Faulty(padding=0.01), "padding"),
        (Faulty(slopes=(-1.0, -1.0)), "sign"),
        (Faulty(slopes=(0.0, 0.0)), "flat"),
        (Faulty(offset=0.5), "offset"),
        (Faulty(slopes=(1.0, 0.0)), "C is 0.1"),
    ],
)
def test_the_conformance_check_names_the_fault(estimator, fault):
    with pytest.raises(AssertionError, match=fault):
        chernoff.check_estimator(estimator)


def test_the_papers_network_has_the_right_size():
    shapes = jax.eval_shape(JointNetwork().init, KEY, np.ones((1, 2)), np.ones((1, 1)))
    layers = [(3, 256), (256, 512), *[(256, 256)] * 4, (256, 1), (256, 2)]
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == sum((i + 1) * o for i, o in layers)


def test_the_papers_read_out_is_algorithm_2():
    at_x0, at_x1 = exact_scores(0)
    terms = np.concatenate([at_x0, at_x1])[:, None]
    scores = Scores(terms, terms, np.repeat(np.eye(2), [3400, 600], axis=1))
    best = optimize.minimize_scalar(lambda u: np.log(np.exp(u * at_x0).mean()), bounds=(0, 1))
    estimate = jax.jit(chernoff.paper_recipe().read_out)(scores)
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


def test_an_estimator_without_the_protocols_methods_is_refused():
    with pytest.raises(InputError, match="'gaussian' is no density-ratio estimator"):
        chernoff_information(KEY, *gaussians(0, 100), estimator="gaussian")
