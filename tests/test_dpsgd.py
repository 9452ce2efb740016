from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from fairpriv_jax import InputError, networks, privacy
from fairpriv_jax.networks import MLP
from fairpriv_jax.privacy import Mechanism, clipped_gradient_sum, dp_sgd, logistic_loss
from fairpriv_jax.privacy.taps import zero_taps
from fairpriv_jax.sweeps import map_lanes, stack

KEY = jax.random.key(0)
EYE = np.eye(64, dtype="f")  # each row's gradient has a column to itself
# 20 people of one to three scattered rows, and then padding that names the last rows.
MEMBERS = np.vstack([np.random.default_rng(0).permutation(60).reshape(20, 3), [[61, 62, 63]] * 4])
MEMBERS[:12, 2] = MEMBERS[:5, 1] = -1


class Linear(nn.Module):
    """With `output_as_loss`, each row's gradient is the row itself."""

    dense: bool = True

    @nn.compact
    def __call__(self, x):
        if self.dense:
            return nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)(x)
        return x @ self.param("weights", nn.initializers.zeros, (len(x), 1))


class Reused(nn.Module):
    @nn.compact
    def __call__(self, x):
        layer = nn.Dense(len(x))
        return nn.Dense(1)(layer(jnp.tanh(layer(x))))


class Tied(nn.Module):
    @nn.compact
    def __call__(self, x):
        layer = nn.Dense(3)
        hidden = jnp.tanh(layer(x))
        return (layer.variables["params"]["kernel"] @ hidden)[:1]


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.LayerNorm()(nn.Conv(2, 3)(x[:, None]).ravel()))


class Wrapped(nn.Module):
    boxed: bool

    @nn.compact
    def __call__(self, x):
        if self.boxed:
            return nn.Dense(
                1, kernel_init=nn.with_partitioning(nn.initializers.normal(), (None, None))
            )(x)
        return nn.remat(MLP)((4,))(x)


class Convolved(nn.Module):
    options: tuple

    @nn.compact
    def __call__(self, x):
        x = nn.tanh(nn.Conv(3, (3, 2), **dict(self.options))(x))
        x = nn.Dense(2)(nn.Conv(2, 2, use_bias=False)(x[0]))
        return nn.Dense(1)(x.ravel())


def output_as_loss(output, label):
    return output.sum()


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def random_params(model, example):
    """From NumPy, since `init` would compile each layer's initialiser."""
    shapes = jax.eval_shape(model.init, KEY, example)["params"]
    return jax.tree.map(lambda leaf: normal(*leaf.shape, seed=leaf.size) / 3, shapes)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


@partial(jax.jit, static_argnames=("dense", "rows_each"))
def clipped_rows(rows, mask, clip, *, dense=True, rows_each=1):
    model = Linear(dense)
    total = clipped_gradient_sum(
        model,
        output_as_loss,
        random_params(model, rows[0]),
        rows,
        mask,
        mask=mask,
        max_grad_norm=clip,
        rows_each=rows_each,
    )
    return jax.tree.leaves(total)[0][:, 0]


@partial(jax.jit, static_argnames="microbatch_size")
def total_update(key, mechanism, rows, *, clip, microbatch_size=8, **options):
    """The sum over all steps of the noisy mean gradient."""
    params = dp_sgd(
        key,
        Linear(),
        {"Dense_0": {"kernel": jnp.zeros((rows.shape[1], 1))}},
        rows,
        jnp.zeros(len(rows)),
        optimizer=optax.sgd(1.0),
        mechanism=mechanism,
        max_grad_norm=clip,
        microbatch_size=microbatch_size,
        loss=output_as_loss,
        **options,
    )
    return -params["Dense_0"]["kernel"][:, 0]


def many_updates(runs, mechanism, rows, *, clip=1.0, **options):
    """Calls whose arrays have the same shapes share a compilation."""
    keys = np.random.default_rng(0).integers(2**32, size=(runs, 2), dtype=np.uint32)
    mechanism, rows = jax.device_put((mechanism, rows))
    return np.array([total_update(key, mechanism, rows, clip=clip, **options) for key in keys])


def assert_clips_as_by_hand(model, x):
    """The first row is NaN, and every fourth is masked."""
    params, y, mask = random_params(model, x[0]), np.arange(len(x)) % 2, np.arange(len(x)) % 4 < 3

    @jax.jit(compiler_options={"xla_backend_optimization_level": 0})
    def both(params, x, clip):
        gradient = jax.grad(lambda p, x, y: logistic_loss(model.apply({"params": p}, x), y))
        ours = clipped_gradient_sum(
            model, logistic_loss, params, x, y, mask=mask, max_grad_norm=clip
        )
        return ours, jax.vmap(gradient, (None, 0, 0))(params, x, y)

    x[0] = np.nan
    gradients = jax.tree.leaves(both(params, x, np.float32(1))[1])
    each = np.hstack([np.reshape(np.asarray(leaf), (len(x), -1)) for leaf in gradients])[1:]
    norms = np.linalg.norm(each, axis=1)
    clip = np.median(norms)
    ours, _ = both(params, x, clip)
    chex.assert_trees_all_equal_shapes(ours, params)
    np.testing.assert_allclose(
        flat(ours), (mask[1:] * np.minimum(1, clip / norms)) @ each, atol=1e-5 * clip
    )


@pytest.mark.parametrize(
    "model",
    [MLP(()), MLP((30, 30, 6)), Reused(), Tied(), Convolutional(), Wrapped(True), Wrapped(False)],
)
def test_clipped_sum_equals_clipping_each_row_by_hand(model):
    assert_clips_as_by_hand(model, normal(12, 7))


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"strides": (2, 3), "padding": [(0, 2), (1, 0)]}, {"strides": 2, "padding": "VALID"}],
)
def test_convolutions_clip_as_per_example_gradients_do(options):
    model, x = Convolved(tuple(options.items())), normal(6, 7, 8, 2)
    assert jax.eval_shape(partial(zero_taps, model), random_params(model, x[0]), x[0], {})
    assert_clips_as_by_hand(model, x)


@pytest.mark.parametrize("options", [{"padding": "CIRCULAR"}, {"kernel_dilation": (1, 2)}])
def test_unusual_convolutions_take_the_general_route(options):
    model, image = Convolved(tuple(options.items())), normal(7, 8, 2)
    assert zero_taps(model, random_params(model, image), image, {}) is None


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("row", [[np.nan, 1e6], [np.inf, 1], [1e30, 1e30], [1e18, 1e18]])
def test_a_wild_row_moves_the_sum_by_at_most_the_norm(dense, row):
    x = np.float32([[0.3, 0.1], row])
    total = np.asarray(clipped_rows(x, np.ones(2, bool), 0.5, dense=dense))
    assert np.linalg.norm(total - x[0]) <= 0.5 + 1e-6


@pytest.mark.parametrize("dense", [True, False])
def test_a_person_moves_the_sum_by_at_most_the_norm(dense):
    small = [[0.1, 0], [0, 0.2], [0.1, 0.1]]  # within the norm together, so never scaled

    def moved(rows, mask=(True, True, True)):
        x, mask = np.float32(small + rows), np.array([True] * 3 + [*mask])
        return np.asarray(clipped_rows(x, mask, 0.5, dense=dense, rows_each=3)) - [0.2, 0.3]

    np.testing.assert_allclose(moved([[0.4, 0]] * 3), [0.5, 0], atol=1e-6)
    np.testing.assert_allclose(moved([[6, 0], [0, 3], [0, 1]]), [0.3, 0.2], atol=1e-6)
    np.testing.assert_allclose(moved([[np.nan, 1], [0, 9], [np.inf, 0]]), [0, 0.5], atol=1e-6)
    masked = moved([[0.3, 0], [50, 50], [0, 0.1]], (True, False, True))
    np.testing.assert_allclose(masked, [0.3, 0.1], atol=1e-6)


def test_half_precision_cannot_break_the_clip_norm():
    x, mask = np.full((1, 50), 1e-4, np.float16), np.ones(1)
    assert np.linalg.norm(clipped_rows(x, mask, 1e-4)) == pytest.approx(1e-4, rel=1e-5)
    coarse = jax.tree.map(lambda leaf: leaf.astype(jnp.bfloat16), random_params(Linear(), x[0]))
    with pytest.raises(InputError, match="float32"):
        clipped_gradient_sum(Linear(), output_as_loss, coarse, x, x, mask=mask, max_grad_norm=1.0)


def test_weights_apply_after_clipping_and_never_enlarge_a_row():
    total = clipped_rows(10 * np.eye(4), np.array([0.25, 7.0, -3.0, np.nan]), 2.0)
    np.testing.assert_allclose(total, [0.5, 2, 0, 0], atol=1e-6)


@pytest.mark.parametrize("batch", [3, 20])  # a microbatch holds 8
@pytest.mark.slow
def test_batches_are_poisson_even_when_they_overflow_a_microbatch(batch):
    rate, runs = batch / 60, 1200
    chosen = np.round(batch * many_updates(runs, Mechanism(0.0, rate), EYE, count=60), 3)
    chosen, padding = np.hsplit(chosen, [60])
    assert not padding.any()
    assert set(np.unique(chosen)) == {0, 1}
    assert chosen.sum(1).mean() == pytest.approx(batch, abs=3.5 * (batch / runs) ** 0.5)
    assert chosen.sum(1).var() == pytest.approx(batch * (1 - rate), rel=0.13)
    assert np.abs(chosen.mean(0) - rate).max() < 4 * (rate * (1 - rate) / runs) ** 0.5
    assert np.abs(np.corrcoef(chosen.T) - np.eye(60)).max() < 0.16


@pytest.mark.parametrize(("rows", "batch", "epochs"), [(50, 32, 60), (63, 10, 3), (49, 1, 9)])
@pytest.mark.slow
def test_the_trainer_runs_the_rate_and_steps_that_are_accounted(rows, batch, epochs):
    mechanism = Mechanism.from_epochs(
        noise_multiplier=0.0, rows=rows, batch_size=batch, epochs=epochs
    )
    # Each step adds drawn / expected, which has mean 1 and a known variance.
    totals = many_updates(300, mechanism, EYE, count=rows).sum(1)
    variance = mechanism.steps * (1 - mechanism.sample_rate) / batch
    assert totals.mean() == pytest.approx(mechanism.steps, abs=4 * (variance / 300) ** 0.5)
    assert totals.var() == pytest.approx(variance, rel=0.25)


def test_noise_is_divided_by_the_expected_batch_whatever_was_drawn():
    updates = many_updates(30, Mechanism(2.0, 0.1), np.zeros((100, 4000), "f"), clip=0.5)
    np.testing.assert_allclose(updates.std(1), 0.1, rtol=0.05)


def test_empty_batches_are_steps_with_independent_noise():
    # With 50 steps of 4,000 draws, the noise spans several blocks.
    (update,) = many_updates(1, Mechanism(1.0, 1e-5, 50), np.zeros((100, 4000), "f"))
    assert update.std() == pytest.approx(50**0.5 / 1e-3, rel=0.05)


@pytest.mark.slow
def test_the_microbatch_size_does_not_change_a_full_batch_update():
    update = partial(many_updates, 1, Mechanism(1.0, 1.0, 3), normal(64, 64), count=16)
    np.testing.assert_allclose(update(microbatch_size=1), update(), atol=1e-6)


@pytest.mark.slow
def test_people_are_sampled_whole_and_padding_never():
    options = {"members": MEMBERS, "count": 20, "batch_size": 1.0}
    updates = many_updates(1000, Mechanism(0.0, 0.4), EYE, clip=3.0, **options)
    chosen, is_row = updates[:, MEMBERS[:20, 0]], MEMBERS[:20] >= 0
    assert set(np.unique(chosen)) == {0, 1}
    np.testing.assert_array_equal(updates, chosen @ (EYE[MEMBERS[:20]] * is_row[..., None]).sum(1))
    assert np.abs(chosen.mean(0) - 0.4).max() < 0.06
    assert chosen.sum(1).var() == pytest.approx(20 * 0.4 * 0.6, rel=0.15)
    assert np.abs(np.corrcoef(chosen.T) - np.eye(20)).max() < 0.13


@pytest.mark.slow
def test_a_person_is_clipped_once_and_the_sum_divided_by_the_given_batch_size():
    options = {"members": MEMBERS, "count": 20, "batch_size": 7.0}
    (update,) = many_updates(1, Mechanism(0.0, 1.0), EYE, clip=0.5, **options)
    by_person = np.where(MEMBERS >= 0, update[MEMBERS], 0).sum(1)
    np.testing.assert_allclose(by_person[:20], 0.5 / 7, rtol=1e-5)
    noise = many_updates(100, Mechanism(2.0, 0.4), 0 * EYE, clip=0.5, **options)
    assert noise.std() == pytest.approx(1 / 7, rel=0.04)


@pytest.mark.slow
def test_padding_changes_no_result():
    rows, updates = normal(64, 64), partial(many_updates, 3, Mechanism(1.0, 0.4, 30))
    padded = updates(rows, members=MEMBERS, count=20, batch_size=8.0)
    np.testing.assert_allclose(padded, updates(rows[:60], members=MEMBERS[:20]), atol=1e-5)


SMALL, X, Y = MLP((4,)), normal(20, 3), np.arange(20) % 2


def train_small(key, settings):
    mechanism, clip, rate = settings
    return dp_sgd(
        key,
        SMALL,
        random_params(SMALL, X[0]),
        X,
        Y,
        optimizer=optax.lamb(rate),  # it has a state, and treats each array apart
        mechanism=mechanism,
        max_grad_norm=clip,
        microbatch_size=8,
    )


@pytest.mark.slow
def test_without_noise_or_clipping_it_is_the_plain_optimizer():
    optimizer, params = optax.lamb(0.05), random_params(SMALL, X[0])

    def step(carry, _):
        gradient = jax.grad(lambda p: logistic_loss(SMALL.apply({"params": p}, X)[:, 0], Y) / 20)
        updates, state = optimizer.update(gradient(carry[0]), carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    (plain, _), _ = jax.jit(lambda p: jax.lax.scan(step, (p, optimizer.init(p)), length=5))(params)
    ours = jax.jit(train_small)(KEY, (Mechanism(0.0, 1.0, 5), 1e6, 0.05))
    np.testing.assert_allclose(flat(ours), flat(plain), atol=1e-5)


@pytest.mark.slow
def test_every_setting_can_differ_across_the_runs_of_one_trace():
    runs = [(Mechanism(1.0, 0.1, 7), 1.0, 0.01)] * 2 + [(Mechanism(0.0, 0.5, 20), np.inf, 0.05)]
    chex.clear_trace_counter()
    traced_once = chex.assert_max_traces(train_small, n=1)
    together, again = (
        map_lanes(traced_once, KEY, stack(runs), costs=[3, 1, 2], chunk_size=2) for _ in range(2)
    )
    alone = stack([jax.jit(train_small)(jax.random.fold_in(KEY, i), s) for i, s in enumerate(runs)])
    assert np.isfinite(flat(together)).all()
    np.testing.assert_allclose(flat(together), flat(alone), atol=1e-4)
    np.testing.assert_array_equal(flat(together), flat(again))
    assert not np.allclose(*together["Dense_0"]["kernel"][:2])


@pytest.mark.slow
def test_fit_meets_a_target_and_learns():
    x = normal(4000, 3)
    y, model = x[:, 0] > x[:, 1], networks.logistic_regression()
    run = partial(
        privacy.fit, KEY, model, x, y, optimizer=optax.adam(0.05), epochs=5, batch_size=200
    )
    trained = run(max_grad_norm=1.0, target_epsilon=1.0, target_delta=1e-5)
    assert 0.99 < trained.get_epsilon(1e-5) <= 1
    layer = jax.device_get(trained.params["Dense_0"])
    assert ((x @ layer["kernel"][:, 0] + layer["bias"] > 0) == y).mean() > 0.93
    for bad, cause in [
        ({}, "one of"),
        ({"noise_multiplier": 1.0}, "max_grad_norm"),
        ({"target_epsilon": 1, "max_grad_norm": 1}, "target_delta"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(**bad)


@pytest.mark.slow
def test_with_privacy_off_dropout_is_drawn_for_each_row_and_batch_norm_is_refused():
    x = np.ones((4000, 3), "f")
    options = {
        "optimizer": optax.sgd(1.0),
        "epochs": 1,
        "batch_size": 4000,
        "noise_multiplier": 0.0,
    }
    dropping = nn.Sequential([nn.Dropout(0.5, deterministic=False), Linear()])
    trained = privacy.fit(KEY, dropping, x, x[:, 0], loss=output_as_loss, **options)
    assert trained.get_epsilon(1e-5) == np.inf
    np.testing.assert_allclose(-flat(trained.params), 1, atol=0.06)
    assert np.ptp(flat(trained.params)) > 1e-4
    with pytest.raises(InputError, match="BatchNorm"):
        privacy.fit(KEY, nn.BatchNorm(use_running_average=True), x, x[:, 0], **options)
