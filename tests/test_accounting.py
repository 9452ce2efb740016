import math
from functools import partial

import numpy as np
import pytest
from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent, get_sigma_gaussian
from dp_accounting.pld import PLDAccountant
from dp_accounting.pld.privacy_loss_mechanism import AdjacencyType, GaussianPrivacyLoss

from fairpriv_jax import InputError
from fairpriv_jax.privacy import (
    Mechanism,
    account,
    calibrate,
    get_epsilon,
)
from fairpriv_jax.privacy.accounting import _one_step


@pytest.mark.parametrize(
    ("sigma", "rate", "steps", "truth"),
    [
        (1, 1 / 1222, 36_660, 0.7621),
        (5, 1 / 2443, 73_290, 0.0665),
        (0.51, 1 / 1302, 130_200, 10.348),
        (0.8, 0.01, 100, 1.511),
        (1, 1, 1, 4.3772),
    ],
)
def test_epsilon_matches_fine_grid_values(sigma, rate, steps, truth):
    epsilon = get_epsilon(noise_multiplier=sigma, sample_rate=rate, steps=steps, delta=1e-5)
    assert truth * 0.9995 <= epsilon <= truth * 1.01  # the truth is rounded


@pytest.mark.parametrize("seed", range(4))
def test_composition_matches_the_library_accountant(seed):
    generator = np.random.default_rng(seed)
    sigma, rate, steps = generator.uniform(1, 4), generator.uniform(0.02, 0.2), 200
    oracle = PLDAccountant(value_discretization_interval=2e-4)
    oracle.compose(PoissonSampledDpEvent(rate, GaussianDpEvent(sigma)), steps)
    oracle.compose(GaussianDpEvent(6.0), 3)
    ours = account([Mechanism(sigma, rate, steps), Mechanism(6.0, steps=3)], delta=1e-6)
    assert 0.9999 <= ours / oracle.get_epsilon(1e-6) <= 1.01


@pytest.mark.parametrize("epsilon", [0.01, 0.3, 2.0, 20.0])
def test_never_below_the_gaussian_closed_form(epsilon):
    sigma = get_sigma_gaussian(epsilon, 1e-5)
    assert epsilon <= account([Mechanism(sigma * 3, steps=9)], delta=1e-5) <= epsilon * 1.01


@pytest.mark.parametrize("target", [0.01, 1.0, 50.0])
@pytest.mark.parametrize(("rate", "steps"), [(0.001, 20_000), (0.1, 300), (1.0, 1)])
def test_calibration_meets_its_target_from_below(target, rate, steps):
    tried = []

    def mechanisms(scale):
        tried.append(scale)
        return [Mechanism(scale, rate, steps)]

    sigma, spent = calibrate(mechanisms, target_epsilon=target, target_delta=1e-5)
    assert spent == get_epsilon(noise_multiplier=sigma, sample_rate=rate, steps=steps, delta=1e-5)
    assert 0.997 * target <= spent <= target
    assert len(tried) <= 8  # every training waits for these


def test_calibration_stays_below_a_target_that_no_scale_lands_on():
    run = partial(calibrate, target_epsilon=1, target_delta=1e-5)
    scale, spent = run(lambda s: [Mechanism(math.floor(s))], start=0.5)
    assert (scale, spent) == (pytest.approx(4, rel=1e-5), account([Mechanism(4)], delta=1e-5))
    assert run(lambda s: [Mechanism(s, steps=0)])[1] == 0


def test_calibration_refuses_a_budget_that_is_already_spent():
    with pytest.raises(InputError, match="No noise reaches"):
        calibrate(lambda s: [Mechanism(1.0), Mechanism(s)], target_epsilon=1, target_delta=1e-5)


def test_rdp_is_looser_and_matches_the_closed_form_for_one_gaussian():
    run = {"noise_multiplier": 1.1, "sample_rate": 0.01, "steps": 2000, "delta": 1e-5}
    assert 1.02 < get_epsilon(**run, accountant="rdp") / get_epsilon(**run) < 1.25
    # Canonne, Kamath and Steinke's conversion of α / (2σ²).
    a = np.linspace(1.1, 100, 5000)
    expected = (a / 18 + np.log1p(-1 / a) - np.log(1e-5 * a) / (a - 1)).min()
    assert account([Mechanism(3.0)], delta=1e-5, accountant="rdp") == pytest.approx(
        expected, rel=5e-3
    )


def test_no_noise_is_infinite_and_no_steps_are_free():
    assert get_epsilon(noise_multiplier=0, sample_rate=0.1, steps=1, delta=1e-5) == math.inf
    assert get_epsilon(noise_multiplier=1, sample_rate=0.1, steps=0, delta=1e-5) == 0


@pytest.mark.parametrize(
    "bad", [{"noise_multiplier": math.nan}, {"sample_rate": 1.5}, {"steps": 2.5}, {"delta": 0}]
)
def test_bad_arguments_are_named(bad):
    good = {"noise_multiplier": 1, "sample_rate": 0.1, "steps": 10, "delta": 1e-5}
    with pytest.raises(InputError, match=next(iter(bad))):
        get_epsilon(**good | bad)


@pytest.mark.parametrize("adding", [False, True])
@pytest.mark.parametrize(("sigma", "rate"), [(0.7, 0.02), (1.0, 0.3), (4.0, 0.99), (2.0, 1.0)])
def test_one_step_has_the_librarys_delta_in_each_direction(sigma, rate, adding):
    kind = AdjacencyType.ADD if adding else AdjacencyType.REMOVE
    exact = GaussianPrivacyLoss(sigma, sampling_prob=rate, adjacency_type=kind)
    epsilons = np.arange(-500, 2000, 31) * 1e-3 * rate
    ours = _one_step(sigma, rate, adding, 1e-3 * rate, -20).get_delta_for_epsilon(epsilons)
    np.testing.assert_allclose(ours, exact.get_delta_for_epsilon(epsilons), rtol=1e-4, atol=1e-8)


def test_next_to_no_noise_is_huge_and_not_nan():
    assert 3000 < get_epsilon(noise_multiplier=0.03, sample_rate=0.01, steps=100, delta=1e-5) < 5000
