import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from dp_accounting import get_epsilon_gaussian
from scipy import optimize, stats

from benchmarks.populations import MIXTURES, mixture
from fairpriv_jax import chernoff, privacy
from fairpriv_jax.chernoff import IsotropicGroup, gaussian_coefficient, information

KEY = jax.random.key(0)
CASES = [
    (IsotropicGroup(16.5, 2.43**2), IsotropicGroup(3.3, 0.55**2), 1, 1.2632, 1.0981, np.nan),
    (IsotropicGroup(5.5, 9.0), IsotropicGroup(2.4, 0.25**2), 2, 11.0999, 6.8569, 2.0396),
    (IsotropicGroup(5.5, 0.85**2), IsotropicGroup(1.0, 0.6**2), 3, 4.8863, np.nan, np.nan),
]


@pytest.mark.parametrize("d", [1, 5, 40])
def test_the_papers_gaussians(d):
    value, u = information(gaussian_coefficient(np.zeros(d), 0.5, np.ones(d), np.eye(d)))
    assert (value / d, u) == pytest.approx((0.201319, 0.5816), rel=1e-4)


def test_closed_form_and_sampling_agree_in_value_and_gradient():
    covariance = np.array([[2.0, 0.9], [0.9, 1.0]])

    def exact(mean):
        return information(gaussian_coefficient(np.zeros(2), covariance, mean, np.eye(2))).value

    def sampled(mean):
        p0, p1 = dist.MultivariateNormal(np.zeros(2), covariance), dist.Normal(mean).to_event(1)
        return information(chernoff.sampled_coefficient(KEY, p0, p1)).value

    mean = np.array([1.0, -1.0])
    closed, drawn = (np.hstack(jax.jit(jax.value_and_grad(f))(mean)) for f in (exact, sampled))
    np.testing.assert_allclose(drawn, closed, rtol=0.02)
    step = np.array([0.01, 0])
    slope = float(exact(mean + step) - exact(mean - step)) / 0.02
    assert closed[1] == pytest.approx(slope, rel=0.01)


@pytest.mark.parametrize(
    ("name", "noise", "truth"),
    [("1 P", 0, 3.277), ("1 Q", 0.5, 1.614), ("2 P", 0, 4.676), ("2 Q", 2, 0.704)],
)
def test_mixtures_match_quadrature(name, noise, truth):
    coefficient = chernoff.sampled_coefficient(KEY, *(mixture(c, noise) for c in MIXTURES[name]))
    assert information(coefficient).value == pytest.approx(truth, rel=0.01)


def test_supports_may_differ_and_distributions_may_be_discrete():
    halves = chernoff.sampled_coefficient(KEY, dist.Uniform(0, 2), dist.Uniform(1, 3))
    assert information(halves).value == pytest.approx(np.log(2), rel=0.01)
    coins = chernoff.sampled_coefficient(KEY, dist.Bernoulli(0.1), dist.Bernoulli(0.9))
    assert information(coins).value == pytest.approx(-np.log(0.6), rel=0.01)


@pytest.mark.parametrize("threshold", [-5.0, -1.0, 0.0, 0.7, 3.0])
def test_error_exponents_of_two_unit_gaussians(threshold):
    # With means 2 apart, the log ratio is N(∓2, 4).
    exponents = chernoff.error_exponents(gaussian_coefficient(0, 1.0, 2, 1.0), threshold)
    expected = [max(2 + threshold, 0) ** 2 / 8, max(2 - threshold, 0) ** 2 / 8]
    np.testing.assert_allclose(exponents, expected, atol=1e-4)


@pytest.mark.parametrize("prior", [0.5, 0.3, 0.02])
def test_the_bayes_bound_and_overall_exponent_with_priors(prior):
    coefficient, cut = gaussian_coefficient(0, 1.0, 2, 1.0), 1 + np.log(1 / prior - 1) / 2
    error = (1 - prior) * stats.norm.sf(cut) + prior * stats.norm.cdf(cut - 2)
    tightest = optimize.minimize_scalar(
        lambda u: (1 - prior) ** (1 - u) * prior**u * np.exp(-2 * u * (1 - u)), bounds=(0, 1)
    )
    assert (
        error
        < chernoff.bayes_error_bound(coefficient, prior=prior)
        == pytest.approx(tightest.fun, rel=1e-3)
    )
    overall = chernoff.overall_exponent(coefficient, prior=prior)
    assert overall == pytest.approx(0.5 - np.log(2 * (1 - prior)), abs=1e-4)


@pytest.mark.parametrize(("p", "q", "case", "clean", "peak", "reflection"), CASES)
def test_theorem_1_in_either_order(p, q, case, clean, peak, reflection):
    assert chernoff.chernoff_difference(p, q) == pytest.approx(clean, rel=1e-4)
    for pair in (p, q), (q, p):
        np.testing.assert_allclose(
            jax.jit(chernoff.regime)(*pair), [case, peak, reflection], rtol=1e-4
        )


def test_theorem_1_on_its_boundaries_and_against_the_curve():
    assert chernoff.regime(IsotropicGroup(2.0, 4.0), IsotropicGroup(1.0, 1.0)).case == 1
    assert chernoff.regime(IsotropicGroup(2.0, 4.0), IsotropicGroup(2.0, 1.0)).case == 3
    noise = np.append(0, np.geomspace(1e-4, 1e4, 4000))
    for numbers in np.random.default_rng(0).uniform(0.2, 3, (100, 2, 2)):
        p, q = (IsotropicGroup(*row) for row in numbers)
        signed = p.information(noise) - q.information(noise)
        rises = (np.diff(np.abs(signed)) > 0).any()
        assert chernoff.regime(p, q).case == (
            2 if signed[0] * signed[-1] < 0 else 1 if rises else 3
        )


@pytest.mark.parametrize(("method", "variance"), [("classical", 93.9), ("exact", 55.7)])
def test_noise_for_epsilon_1_and_back(method, variance):
    terms = {"max_norm": 1.0, "delta": 1e-5, "method": method}
    assert privacy.perturbation_variance(epsilon=1.0, **terms) == pytest.approx(variance, rel=1e-3)
    assert privacy.perturbation_epsilon(noise_variance=variance, **terms) == pytest.approx(
        1, rel=1e-3
    )


@pytest.mark.parametrize("variance", [0.01, 1.0, 1e4])
def test_the_exact_epsilon_and_its_gradient_match_dp_accounting(variance):
    def ours(variance):
        return privacy.perturbation_epsilon(noise_variance=variance, max_norm=1.0, delta=1e-5)

    low, middle, high = (
        get_epsilon_gaussian((variance * s) ** 0.5 / 2, 1e-5) for s in (0.99, 1, 1.01)
    )
    value, gradient = jax.jit(jax.value_and_grad(ours))(variance)
    assert value == pytest.approx(middle, rel=1e-3)
    assert gradient == pytest.approx((high - low) / (0.02 * variance), rel=0.02)


def test_the_lemma_has_no_answer_above_1_and_no_noise_is_infinite():
    terms = {"max_norm": 1.0, "delta": 1e-5}
    assert np.isnan(privacy.perturbation_epsilon(noise_variance=1.0, method="classical", **terms))
    assert privacy.perturbation_epsilon(noise_variance=0.0, **terms) == np.inf


def test_a_meaningless_delta_never_gives_a_small_epsilon_or_little_noise():
    assert privacy.perturbation_epsilon(noise_variance=1.0, max_norm=1.0, delta=-1.0) == np.inf
    assert np.isnan(privacy.perturbation_variance(epsilon=1.0, max_norm=1.0, delta=-1.0))


def test_perturbation_clips_and_then_adds_noise():
    x = np.array([[3.0, 4.0], [0.1, 0.0], [np.nan, 1.0]])
    clipped = privacy.perturb_inputs(KEY, x, noise_variance=0.0, max_norm=1.0)
    np.testing.assert_allclose(clipped, [[0.6, 0.8], [0.1, 0], [0, 0]], atol=1e-6)
    noisy = privacy.perturb_inputs(KEY, np.zeros((20_000, 2)), noise_variance=4.0)
    assert noisy.var() == pytest.approx(4, rel=0.03)
