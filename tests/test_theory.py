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
regime = jax.jit(chernoff.regime)


@jax.jit
def sampled_information(p0, p1):
    return information(chernoff.sampled_coefficient(KEY, p0, p1, draws=50_000)).value


@pytest.mark.parametrize("d", [1, 40])
def test_the_papers_gaussians(d):
    moments = np.zeros(d), 0.5, np.ones(d), np.eye(d)
    value, u = jax.jit(lambda *m: information(gaussian_coefficient(*m)))(*moments)
    assert (value / d, u) == pytest.approx((0.201319, 0.5816), rel=1e-4)


@pytest.mark.slow
def test_closed_form_and_sampling_agree_in_value_and_gradient():
    covariance = np.array([[2.0, 0.9], [0.9, 1.0]])

    def exact(mean):
        return information(gaussian_coefficient(np.zeros(2), covariance, mean, np.eye(2))).value

    def sampled(mean):
        p0, p1 = dist.MultivariateNormal(np.zeros(2), covariance), dist.Normal(mean).to_event(1)
        return sampled_information(p0, p1)

    mean, step = np.array([1.0, -1.0]), np.array([0.01, 0])
    closed, drawn = (jax.jit(jax.value_and_grad(f)) for f in (exact, sampled))
    np.testing.assert_allclose(np.hstack(drawn(mean)), np.hstack(closed(mean)), rtol=0.02)
    slope = (float(closed(mean + step)[0]) - float(closed(mean - step)[0])) / 0.02
    assert closed(mean)[1][0] == pytest.approx(slope, rel=0.01)


@pytest.mark.slow
def test_mixtures_match_quadrature():
    cases = [("1 P", 0.0, 3.277), ("1 Q", 0.5, 1.614), ("2 P", 0.0, 4.676), ("2 Q", 2.0, 0.704)]
    for name, noise, truth in cases:
        pair = (mixture(components, noise) for components in MIXTURES[name])
        assert sampled_information(*pair) == pytest.approx(truth, rel=0.01)


def test_supports_may_differ_and_distributions_may_be_discrete():
    halves = sampled_information(dist.Uniform(0, 2), dist.Uniform(1, 3))
    assert halves == pytest.approx(np.log(2), rel=0.01)
    coins = sampled_information(dist.Bernoulli(0.1), dist.Bernoulli(0.9))
    assert coins == pytest.approx(-np.log(0.6), rel=0.01)


@jax.jit
def two_unit_gaussians(threshold, prior):
    coefficient = gaussian_coefficient(0, 1.0, 2, 1.0)
    return {
        "exponents": chernoff.error_exponents(coefficient, threshold),
        "bound": chernoff.bayes_error_bound(coefficient, prior=prior),
        "overall": chernoff.overall_exponent(coefficient, prior=prior),
    }


@pytest.mark.parametrize("threshold", [-5.0, -1.0, 0.0, 0.7, 3.0])
def test_error_exponents_of_two_unit_gaussians(threshold):
    # With means 2 apart, the log ratio is N(∓2, 4).
    exponents = two_unit_gaussians(threshold, 0.5)["exponents"]
    expected = [max(2 + threshold, 0) ** 2 / 8, max(2 - threshold, 0) ** 2 / 8]
    np.testing.assert_allclose(exponents, expected, atol=1e-4)


@pytest.mark.parametrize("prior", [0.5, 0.3, 0.02])
def test_the_bayes_bound_and_overall_exponent_with_priors(prior):
    found, cut = two_unit_gaussians(0.0, prior), 1 + np.log(1 / prior - 1) / 2
    error = (1 - prior) * stats.norm.sf(cut) + prior * stats.norm.cdf(cut - 2)
    tightest = optimize.minimize_scalar(
        lambda u: (1 - prior) ** (1 - u) * prior**u * np.exp(-2 * u * (1 - u)), bounds=(0, 1)
    )
    assert error < found["bound"] == pytest.approx(tightest.fun, rel=1e-3)
    assert found["overall"] == pytest.approx(0.5 - np.log(2 * (1 - prior)), abs=1e-4)


@pytest.mark.parametrize(("p", "q", "case", "clean", "peak", "reflection"), CASES)
def test_theorem_1_in_either_order(p, q, case, clean, peak, reflection):
    assert chernoff.chernoff_difference(p, q) == pytest.approx(clean, rel=1e-4)
    for pair in (p, q), (q, p):
        np.testing.assert_allclose(regime(*pair), [case, peak, reflection], rtol=1e-4)


def test_theorem_1_on_its_boundaries_and_against_the_curve():
    assert regime(IsotropicGroup(2.0, 4.0), IsotropicGroup(1.0, 1.0)).case == 1
    assert regime(IsotropicGroup(2.0, 4.0), IsotropicGroup(2.0, 1.0)).case == 3
    noise = np.append(0, np.geomspace(1e-4, 1e4, 4000))
    for numbers in np.random.default_rng(0).uniform(0.2, 3, (100, 2, 2)):
        p, q = (IsotropicGroup(*row) for row in numbers)
        signed = p.information(noise) - q.information(noise)
        rises = (np.diff(np.abs(signed)) > 0).any()
        assert regime(p, q).case == (2 if signed[0] * signed[-1] < 0 else 1 if rises else 3)


@pytest.mark.parametrize(("method", "variance"), [("classical", 93.9), ("exact", 55.7)])
def test_noise_for_epsilon_1_and_back(method, variance):
    terms = {"max_norm": 1.0, "delta": 1e-5, "method": method}
    assert privacy.perturbation_variance(epsilon=1.0, **terms) == pytest.approx(variance, rel=1e-3)
    assert privacy.perturbation_epsilon(noise_variance=variance, **terms) == pytest.approx(
        1, rel=1e-3
    )


def test_the_exact_epsilon_and_its_gradient_match_dp_accounting():
    @jax.jit
    @jax.value_and_grad
    def ours(variance):
        return privacy.perturbation_epsilon(noise_variance=variance, max_norm=1.0, delta=1e-5)

    for variance in 0.01, 1.0, 1e4:
        low, middle, high = (
            get_epsilon_gaussian((variance * s) ** 0.5 / 2, 1e-5) for s in (0.99, 1, 1.01)
        )
        value, gradient = ours(variance)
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
    x = np.zeros((20_000, 2))
    x[:3] = [[3.0, 4.0], [0.1, 0.0], [np.nan, 1.0]]
    perturb = jax.jit(privacy.perturb_inputs)
    clipped = np.asarray(perturb(KEY, x, noise_variance=0.0, max_norm=1.0))
    np.testing.assert_allclose(clipped[:3], [[0.6, 0.8], [0.1, 0], [0, 0]], atol=1e-6)
    noisy = np.asarray(perturb(KEY, np.zeros_like(x), noise_variance=4.0))
    assert noisy.var() == pytest.approx(4, rel=0.03)
