"""Searches in the unit cube have three inputs and at most 64 trials, to share their programs."""

from dataclasses import replace

import jax
import moocore
import numpy as np
import pytest
import scipy.optimize
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import potential_energy
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from fairpriv_jax import InputError, pareto
from fairpriv_jax.pareto import Dimension, gp, inference, propose, surrogate
from fairpriv_jax.pareto.ehvi import log_ehvi, padded_boxes
from fairpriv_jax.pareto.front import improvement_boxes
from fairpriv_jax.pareto.space import from_unit, unit_grid

KEY = jax.random.key(0)
DISCRETE = (Dimension(1, 7, log=True, integer=True), Dimension.choice(4))


def two_bowls(x):
    return np.stack([((x - 0.2) ** 2).sum(1), ((x - 0.6) ** 2).sum(1)], axis=1)


def boxes_of(outcomes, reference):
    return jax.tree.map(lambda leaf: leaf[0], padded_boxes([outcomes], reference, capacity=16))


def test_hypervolume_by_hand():
    assert pareto.hypervolume([(1, 2, 2), (2, 1, 2)], (3, 3, 3)) == 3
    assert pareto.hypervolume([(1, 2, 2), (2, 1, 2), (2, 2, 1), (2, 2, 1)], (3, 3, 3)) == 4
    flipped = -np.array([(2, 1, 1), (1, 2, 1), (1, 1, 2)])
    assert pareto.hypervolume(flipped, (0, 0, 0)) == 4
    assert pareto.hypervolume([(4, 0, 0), (np.nan, 0, 0)], (3, 3, 3)) == 0


@pytest.mark.parametrize("objectives", [2, 3, 4])
@pytest.mark.parametrize("levels", [4, 10**9])
def test_fronts_match_moocore_and_boxes_tile_the_rest(objectives, levels):
    generator = np.random.default_rng(objectives)
    points = generator.integers(1, levels + 1, (40, objectives)) / levels
    reference = np.full(objectives, 0.95)
    assert pareto.hypervolume(points, reference) == pytest.approx(
        moocore.hypervolume(points, ref=reference)
    )
    assert (
        pareto.is_non_dominated(points) == moocore.is_nondominated(points, keep_weakly=True)
    ).all()
    lower, upper = improvement_boxes(points, reference)
    probes = generator.uniform(-0.2, 0.95, (2000, 1, objectives))
    inside = ((lower < probes) & (probes < upper)).all(2).sum(1)
    assert (inside == ~(points <= probes).all(2).any(1)).all()


def test_ehvi_matches_monte_carlo():
    generator = np.random.default_rng(0)
    front, reference = generator.random((8, 3)), np.ones(3)
    mean, std = np.array([0.3, 0.5, 0.2]), np.array([0.2, 0.1, 0.3])
    draws = generator.normal(mean, std, (20_000, 3))
    volumes = [moocore.hypervolume(np.vstack([front, y]), ref=reference) for y in draws]
    expected = np.mean(volumes) - moocore.hypervolume(front, ref=reference)
    with jax.enable_x64():
        ours = np.exp(jax.jit(log_ehvi)(mean, std, boxes_of(front, reference)))
    assert ours == pytest.approx(expected, rel=0.03)


def test_the_gradient_points_home_from_far_away():
    with jax.enable_x64():
        boxes = boxes_of([(0.2, 0.7), (0.6, 0.1)], (1, 1))
        gradient = jax.jit(jax.grad(log_ehvi))(np.array([1e4, 1e4]), np.array([1e-3, 1e-3]), boxes)
    assert np.isfinite(gradient).all()
    assert (np.asarray(gradient) < 0).all()


@pytest.fixture(scope="module")
def sine():
    """Noisy observations of a sine of the first input, and the hyperparameters at the mode."""
    generator = np.random.default_rng(0)
    x = generator.random((128, 2))
    y = np.sin(6 * x[:, 0]) + generator.normal(0, 0.2, 128)
    seen = gp.Observations(x, y, np.arange(128) < 100)
    with jax.enable_x64():
        return seen, jax.device_get(jax.jit(inference.fit_map)(seen))


@pytest.mark.slow
def test_the_gp_learns_relevance_and_noise_and_matches_scikit_learn(sine):
    (seen, fitted), new = sine, np.random.default_rng(1).random((5, 2))
    assert fitted["length_scales"][1] > 5 * fitted["length_scales"][0]
    assert fitted["noise"] ** 0.5 == pytest.approx(0.2, rel=0.25)
    with jax.enable_x64():
        ours = jax.device_get(jax.jit(lambda: gp.condition(fitted, seen).predict(new))())
    kernel = float(fitted["variance"]) * Matern(fitted["length_scales"], nu=2.5) + 1.0
    oracle = GaussianProcessRegressor(kernel, alpha=float(fitted["noise"]), optimizer=None)
    oracle.fit(seen.inputs[seen.mask], seen.targets[seen.mask])
    np.testing.assert_allclose(ours, oracle.predict(new, return_std=True), atol=1e-5)


@pytest.mark.slow
def test_the_map_fit_is_the_mode_of_the_numpyro_model(sine):
    seen, fitted = sine
    with jax.enable_x64():
        logs, unravel = ravel_pytree(jax.tree.map(np.log, fitted))
        energy = jax.jit(
            jax.value_and_grad(lambda v: potential_energy(inference.model, (seen,), {}, unravel(v)))
        )
        assert energy(logs)[0] < scipy.optimize.minimize(energy, 0 * logs, jac=True).fun + 0.1


def test_scenarios_average_to_the_posterior_and_believing_equals_refitting():
    x, new = np.split(np.random.default_rng(2).random((30, 2)), [24])

    @jax.jit
    def predictions(seen):
        fitted = {"length_scales": np.array([0.3, 1.0]), "noise": 0.1, "variance": 1.0}
        posterior = gp.condition(fitted, seen)
        grown = posterior.believing(new[0])
        drawn, refitted = (
            gp.scenarios(KEY, posterior, 4000),
            gp.condition(fitted, grown.observations),
        )
        return [each.predict(new) for each in (posterior, drawn, grown, refitted)]

    with jax.enable_x64():
        found = predictions(gp.Observations(x, np.sin(6 * x[:, 0]), np.arange(24) < 20))
    (mean, std), (means, within), grown, refitted = jax.device_get(found)
    np.testing.assert_allclose(means.mean(0), mean, atol=1e-6)
    np.testing.assert_allclose(np.sqrt(means.var(0) + within**2), std, rtol=0.05)
    np.testing.assert_allclose(grown, refitted, atol=1e-7)


@pytest.mark.slow
def test_ehvi_matches_botorch():
    torch, analytic = map(
        pytest.importorskip, ["torch", "botorch.acquisition.multi_objective.analytic"]
    )
    from botorch.utils.multi_objective.box_decompositions import FastNondominatedPartitioning
    from botorch.utils.testing import MockModel, MockPosterior

    generator = np.random.default_rng(3)
    for m in 2, 3, 4:
        front, (mean, std) = (
            generator.random((9, m)),
            generator.uniform(0.1, 0.5, (2, 1, 1, m)),
        )
        model = MockModel(MockPosterior(torch.tensor(-mean), torch.tensor(std**2)))
        cells = FastNondominatedPartitioning(-torch.ones(m).double(), torch.tensor(-front))
        theirs = analytic.ExpectedHypervolumeImprovement(model, [-1.0] * m, cells)(
            torch.zeros(1, 1, 1).double()
        )
        with jax.enable_x64():
            ours = log_ehvi(mean.ravel(), std.ravel(), boxes_of(front, np.ones(m)))
        assert np.exp(ours) == pytest.approx(theirs.item(), rel=1e-6)


def penalised(x):
    """The first objective falls with the first input, and is least for option 2."""
    penalty = np.array([0.6, 0.9, 0.0, 0.8])[x[:, 1].astype(int)]
    return np.column_stack([np.exp(penalty) / x[:, 0] ** 0.5, x[:, 0]])


@pytest.mark.slow
def test_a_discrete_search_under_nuts_and_a_warp_with_a_known_objective(monkeypatch):
    """One test, since NUTS is slow to compile."""
    noises, sample_nuts = [], inference.sample_nuts

    def recorded(*arguments):
        draws = sample_nuts(*arguments)
        jax.debug.callback(lambda noise: noises.append(np.log(noise)), draws["noise"])
        return draws

    monkeypatch.setattr(inference, "sample_nuts", recorded)
    monkeypatch.setattr("fairpriv_jax.pareto.search._LEAST_CAPACITY", 32)
    found = pareto.minimize(
        KEY,
        penalised,
        DISCRETE,
        reference=(3, 8),
        evaluations=12,
        batch_size=4,
        initial=8,
        inference="nuts",
        warp=pareto.Warp(jax.numpy.log, jax.numpy.exp),
        known=lambda x: x[:, :1],
    )
    assert set(found.inputs[:, 1]) == {0, 1, 2, 3}
    assert (found.inputs[8:, 1] == 2).sum() >= 3

    # With all but two points told, and noisily, the space is used up and NUTS finds the noise.
    everything = from_unit(DISCRETE, unit_grid(DISCRETE, 28))
    outcomes, noise = penalised(everything[2:]), np.random.default_rng(1).normal(0, 0.3, 26)
    outcomes[:, 0] *= np.exp(noise)
    _, last = pareto.ask(KEY, replace(found, inputs=everything[2:], outcomes=outcomes), count=4)
    assert sorted(last.tolist()) == sorted(everything[:2].tolist())
    assert 0.08 < noises[-1].std() < 0.8
    share = noise.var() / np.log(outcomes[:, 0]).var()
    assert noises[-1].mean() == pytest.approx(np.log(share), abs=0.4)


@pytest.mark.slow
def test_ehvi_beats_random_and_a_growing_history_does_not_recompile():
    compiled = [surrogate._fit_each, propose._score_and_climb]
    before = [function._cache_size() for function in compiled]
    volumes = {}
    for strategy, evaluations in ("ehvi", 32), ("random", 128), ("grid", 128):
        found = pareto.minimize(
            KEY,
            two_bowls,
            np.array([[0, 1]] * 3),
            reference=(0.5, 0.5),
            evaluations=evaluations,
            batch_size=4,
            strategy=strategy,
        )
        assert len(np.unique(found.inputs, axis=0)) == evaluations
        np.testing.assert_array_equal(found.outcomes, two_bowls(found.inputs))
        volumes[strategy] = pareto.hypervolume(found.outcomes, (0.5, 0.5))
    assert volumes["ehvi"] > max(volumes["random"], volumes["grid"])
    assert all(f._cache_size() <= size + 1 for f, size in zip(compiled, before, strict=True))
    assert not jax.config.jax_enable_x64


@pytest.mark.slow
def test_failed_trials_are_recorded_and_the_search_goes_on():
    def fragile(x):
        return np.where(x[:, :1] > 0.7, [np.nan, 1e300], two_bowls(x))

    found = pareto.minimize(KEY, fragile, [(0, 1)] * 3, reference=(0.5, 0.5), evaluations=24)
    failed = np.isnan(found.outcomes[:, 0])
    assert len(failed) == 24
    assert 0 < failed.sum() < 8
    assert not found.on_front[failed].any()


@pytest.mark.slow
def test_pending_trials_push_proposals_away_and_repeated_inputs_still_fit():
    search = pareto.start(KEY, [(0, 1)] * 3, reference=(0.5, 0.5), evaluations=40)
    search, inputs = pareto.ask(KEY, search, 20)
    search = pareto.tell(search, inputs.astype(np.float32), two_bowls(inputs))
    search = pareto.tell(search, inputs[:2], two_bowls(inputs[:2]) + 0.01)
    search, first = pareto.ask(KEY, search)
    search, second = pareto.ask(KEY, search)
    assert len(search.pending) == 2
    assert np.linalg.norm(first - second) > 0.05


@pytest.mark.parametrize(
    ("bounds", "reference", "cause"),
    [([(1, 0)], (1, 1), "rise"), ([(0, 1)], (1, np.inf), "finite"), ([(0, 1)], (1, 1, 1), "shape")],
)
def test_bad_arguments_are_named(bounds, reference, cause):
    with pytest.raises(InputError, match=cause):
        pareto.minimize(KEY, two_bowls, bounds, reference=reference, evaluations=4)
