from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

from fairpriv_jax import InputError, networks, privacy
from fairpriv_jax.networks import MLP
from fairpriv_jax.privacy import Mechanism, clipped_gradient_sum, dp_sgd, logistic_loss
from fairpriv_jax.privacy.taps import zero_taps
from fairpriv_jax.sweeps import map_lanes, stack

KEY = jax.random.key(0)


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


def output_as_loss(output, label):
    return output.sum()


def total_update(key, mechanism, rows, *, clip=1.0, microbatch_size=8):
    """The sum over all steps of the noisy mean gradient."""
    params = dp_sgd(
        key,
        Linear(),
        Linear().init(KEY, rows[0])["params"],
        rows,
        jnp.zeros(len(rows)),
        optimizer=optax.sgd(1.0),
        mechanism=mechanism,
        max_grad_norm=clip,
        microbatch_size=microbatch_size,
        loss=output_as_loss,
    )
    return -ravel_pytree(params)[0]


def many_updates(count, mechanism, rows, **options):
    run = partial(total_update, mechanism=mechanism, rows=rows, **options)
    return np.asarray(jax.jit(partial(jax.lax.map, run))(jax.random.split(KEY, count)))


@pytest.mark.parametrize(
    "model",
    [
        MLP(()),
        MLP((6, 6)),
        MLP((30, 30)),
        Reused(),
        Tied(),
        Convolutional(),
        Wrapped(True),
        Wrapped(False),
    ],
)
def test_clipped_sum_equals_clipping_each_row_by_hand(model):
    generator = np.random.default_rng(1)
    x, y = generator.normal(size=(12, 7)).astype("f"), generator.integers(0, 2, 12)
    mask = np.arange(12) % 4 > 0
    params = model.init(KEY, x[0])["params"]
    gradient = jax.jit(jax.grad(lambda p, x, y: logistic_loss(model.apply({"params": p}, x), y)))
    each = np.array([ravel_pytree(gradient(params, *row))[0] for row in zip(x, y, strict=True)])
    norms = np.linalg.norm(each, axis=1)
    clip = np.median(norms)
    ours = jax.jit(partial(clipped_gradient_sum, model, logistic_loss))(
        params, x, y, mask=mask, max_grad_norm=clip
    )
    chex.assert_trees_all_equal_shapes(ours, params)
    expected = (mask * np.minimum(1, clip / norms)) @ each
    np.testing.assert_allclose(ravel_pytree(ours)[0], expected, atol=1e-5)


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize("row", [[np.nan, 1e6], [np.inf, 1], [1e30, 1e30], [1e18, 1e18]])
def test_a_wild_row_moves_the_sum_by_at_most_the_norm(dense, row):
    model, x = Linear(dense), jnp.array([[0.3, 0.1], row])
    total = clipped_gradient_sum(
        model,
        output_as_loss,
        model.init(KEY, x[0])["params"],
        x,
        jnp.zeros(2),
        mask=jnp.ones(2, bool),
        max_grad_norm=0.5,
    )
    assert np.linalg.norm(ravel_pytree(total)[0] - x[0]) <= 0.5 + 1e-6


@pytest.mark.parametrize("microbatch_size", [4, 32])
def test_batches_are_poisson_even_when_they_overflow_a_microbatch(microbatch_size):
    updates = many_updates(2000, Mechanism(0.0, 0.1), jnp.eye(200), microbatch_size=microbatch_size)
    chosen = np.round(updates * 20)
    assert set(np.unique(chosen)) == {0, 1}
    assert chosen.sum(1).mean() == pytest.approx(20, abs=0.3)
    assert chosen.sum(1).var() == pytest.approx(18, abs=2)
    assert np.abs(chosen.mean(0) - 0.1).max() < 0.03
    assert np.abs(np.corrcoef(chosen.T) - np.eye(200)).max() < 0.13


@pytest.mark.parametrize(("rows", "batch", "epochs"), [(100, 64, 300), (930, 10, 3), (49, 1, 9)])
def test_the_trainer_runs_the_rate_and_steps_that_are_accounted(rows, batch, epochs):
    mechanism = Mechanism.from_epochs(
        noise_multiplier=0.0, rows=rows, batch_size=batch, epochs=epochs
    )
    # Each step adds drawn / expected, which has mean 1 and a known variance.
    totals = many_updates(400, mechanism, jnp.ones((rows, 1)))[:, 0]
    variance = mechanism.steps * (1 - mechanism.sample_rate) / batch
    assert totals.mean() == pytest.approx(mechanism.steps, abs=4 * (variance / 400) ** 0.5)
    assert totals.var() == pytest.approx(variance, rel=0.25)


def test_noise_is_divided_by_the_expected_batch_whatever_was_drawn():
    updates = many_updates(30, Mechanism(2.0, 0.1), jnp.zeros((100, 4000)), clip=0.5)
    np.testing.assert_allclose(updates.std(1), 0.1, rtol=0.05)


def test_empty_batches_are_steps_with_independent_noise():
    # With 50 steps of 4,000 draws, the noise spans several blocks.
    (update,) = many_updates(1, Mechanism(1.0, 1e-4, 50), jnp.zeros((10, 4000)))
    assert update.std() == pytest.approx(50**0.5 / 1e-3, rel=0.05)


def test_the_microbatch_size_does_not_change_a_full_batch_update():
    rows = jax.random.normal(KEY, (16, 3))
    updates = [
        total_update(KEY, Mechanism(1.0, 1.0, 3), rows, microbatch_size=size) for size in (1, 4, 16)
    ]
    np.testing.assert_allclose(updates[:2], [updates[2]] * 2, atol=1e-6)


def test_without_noise_or_clipping_it_is_the_plain_optimizer():
    x, y = jax.random.normal(KEY, (20, 3)), jnp.arange(20) % 2
    model, optimizer = MLP((4,)), optax.lamb(0.05)  # LAMB treats each array apart
    params = start = model.init(KEY, x[0])["params"]
    state = optimizer.init(params)
    for _ in range(5):
        gradient = jax.grad(lambda p: logistic_loss(model.apply({"params": p}, x)[:, 0], y) / 20)
        updates, state = optimizer.update(gradient(params), state, params)
        params = optax.apply_updates(params, updates)
    ours = dp_sgd(
        KEY,
        model,
        start,
        x,
        y,
        optimizer=optimizer,
        mechanism=Mechanism(0.0, 1.0, 5),
        max_grad_norm=1e6,
        microbatch_size=8,
    )
    chex.assert_trees_all_close(ours, params, atol=1e-5)


def test_every_setting_can_differ_across_the_lanes_of_one_trace():
    x, y = jax.random.normal(KEY, (60, 3)), jnp.arange(60) % 2
    model = networks.adult_network()

    def run(key, settings):
        mechanism, clip, rate = settings
        params = model.init(KEY, x[0])["params"]
        return dp_sgd(
            key,
            model,
            params,
            x,
            y,
            optimizer=optax.adam(rate),
            mechanism=mechanism,
            max_grad_norm=clip,
            microbatch_size=16,
        )

    lanes = [(Mechanism(1.0, 0.1, 7), 1.0, 0.01), (Mechanism(0.0, 0.5, 20), np.inf, 0.05)]
    together = map_lanes(run, KEY, stack(lanes), chunk_size=len(lanes))
    alone = stack([jax.jit(run)(jax.random.fold_in(KEY, i), s) for i, s in enumerate(lanes)])
    chex.assert_tree_all_finite(together)
    chex.assert_trees_all_close(together, alone, atol=1e-4)


def test_fit_meets_a_target_and_trains_with_privacy_off():
    x = np.random.default_rng(0).normal(size=(4000, 4)).astype("f")
    y, model = x[:, 0] > x[:, 1], networks.logistic_regression()
    run = partial(
        privacy.fit, KEY, model, x, y, optimizer=optax.adam(0.05), epochs=5, batch_size=200
    )
    private = run(max_grad_norm=1.0, target_epsilon=1.0, target_delta=1e-5)
    plain = run(noise_multiplier=0.0)
    assert 0.99 < private.get_epsilon(1e-5) <= 1
    assert plain.get_epsilon(1e-5) == np.inf
    for trained, least in (private, 0.93), (plain, 0.98):
        assert ((model.apply({"params": trained.params}, x)[:, 0] > 0) == y).mean() > least
    for bad, cause in [
        ({}, "one of"),
        ({"noise_multiplier": 1.0}, "max_grad_norm"),
        ({"target_epsilon": 1, "max_grad_norm": 1}, "target_delta"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(**bad)


def test_dropout_is_drawn_for_each_row_and_batch_norm_is_refused():
    x = np.ones((4000, 3), "f")
    options = {
        "optimizer": optax.sgd(1.0),
        "epochs": 1,
        "batch_size": 4000,
        "noise_multiplier": 0.0,
    }
    dropping = nn.Sequential([nn.Dropout(0.5, deterministic=False), Linear()])
    trained = privacy.fit(KEY, dropping, x, x[:, 0], loss=output_as_loss, **options)
    mean = -ravel_pytree(trained.params)[0]
    np.testing.assert_allclose(mean, 1, atol=0.06)
    assert np.ptp(mean) > 1e-4
    with pytest.raises(InputError, match="BatchNorm"):
        privacy.fit(KEY, nn.BatchNorm(use_running_average=False), x, x[:, 0], **options)


def test_half_precision_cannot_break_the_clip_norm():
    x = jnp.full((1, 50), 1e-4, jnp.float16)
    clipped = partial(
        clipped_gradient_sum,
        Linear(),
        output_as_loss,
        features=x,
        labels=x,
        mask=jnp.ones(1),
        max_grad_norm=1e-4,
    )
    params = Linear().init(KEY, x[0])["params"]
    assert optax.tree.norm(clipped(params)) == pytest.approx(1e-4, rel=1e-5)
    with pytest.raises(InputError, match="float32"):
        clipped(optax.tree.cast(params, jnp.bfloat16))


def test_weights_apply_after_clipping_and_never_enlarge_a_row():
    model, x = Linear(), 10 * jnp.eye(4)
    weights = jnp.array([0.25, 7.0, -3.0, jnp.nan])
    params = model.init(KEY, x[0])["params"]
    total = clipped_gradient_sum(
        model, output_as_loss, params, x, x[0], mask=weights, max_grad_norm=2.0
    )
    np.testing.assert_allclose(ravel_pytree(total)[0], [0.5, 2, 0, 0], atol=1e-6)


def test_lanes_differ_in_settings_share_one_trace_and_ignore_chunking():
    rows = jax.random.normal(KEY, (50, 3))
    mechanisms = [Mechanism(1.0, 0.1, 7), Mechanism(1.0, 0.1, 7), Mechanism(3.0, 0.9, 40)]
    chex.clear_trace_counter()
    lane = chex.assert_max_traces(total_update, n=1)
    chunked = map_lanes(lane, KEY, stack(mechanisms), rows, chunk_size=2)
    again = map_lanes(lane, KEY, stack(mechanisms), rows, chunk_size=2)
    alone = [total_update(jax.random.fold_in(KEY, i), m, rows) for i, m in enumerate(mechanisms)]
    np.testing.assert_allclose(chunked, alone, atol=1e-4)
    np.testing.assert_array_equal(chunked, again)
    assert not np.allclose(chunked[0], chunked[1])


class Convolved(nn.Module):
    options: tuple

    @nn.compact
    def __call__(self, x):
        x = nn.tanh(nn.Conv(3, (3, 2), **dict(self.options))(x))
        x = nn.Dense(2)(nn.Conv(2, 2, use_bias=False)(x[0]))
        return nn.Dense(1)(x.ravel())


@pytest.mark.parametrize(
    ("options", "is_quick"),
    [
        ({}, True),
        ({"strides": (2, 3), "padding": [(0, 2), (1, 0)]}, True),
        ({"strides": 2, "padding": "VALID"}, True),
        ({"padding": "CIRCULAR"}, False),
        ({"kernel_dilation": (1, 2)}, False),
    ],
)
def test_convolutions_clip_as_per_example_gradients_do(options, is_quick):
    model, x = Convolved(tuple(options.items())), jax.random.normal(KEY, (6, 7, 8, 2))
    params, y = model.init(KEY, x[0])["params"], jnp.arange(6.0) % 2
    assert (zero_taps(model, params, x[0], {}) is not None) == is_quick

    @jax.jit
    def both(x):
        def row_loss(params, x, y):
            return logistic_loss(model.apply({"params": params}, x), y)

        rows = jax.vmap(lambda x, y: ravel_pytree(jax.grad(row_loss)(params, x, y))[0])(
            x[1:], y[1:]
        )
        ours = clipped_gradient_sum(
            model, logistic_loss, params, x.at[0].set(jnp.nan), y, mask=y < 2, max_grad_norm=0.1
        )
        return ravel_pytree(ours)[0], 0.1 / jnp.linalg.norm(rows, axis=1).clip(0.1) @ rows

    np.testing.assert_allclose(*both(x), atol=1e-6)
