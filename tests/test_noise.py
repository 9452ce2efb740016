import math
import pickle
import re
from fractions import Fraction
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy import integrate, stats

import fairpriv_jax
from fairpriv_jax import InputError, privacy
from fairpriv_jax.privacy import Mechanism, chacha, discrete, noise
from fairpriv_jax.privacy.discrete import (
    SecretStream,
    discrete_gaussian,
    discrete_laplace,
    naming_threshold,
)
from fairpriv_jax.privacy.keys import fast_key, secret_key
from fairpriv_jax.privacy.noise import standard_exponential, standard_normal, tail_delta
from fairpriv_jax.privacy.sampling import walk

KEY, SECRET = jax.random.key(0), secret_key(0)
either_key = pytest.mark.parametrize("key", [KEY, SECRET], ids=["threefry", "chacha"])
jit_normal = jax.jit(standard_normal, static_argnums=1)


def gaussian_pmf(std):
    variance = float(discrete._proposal(std).variance)
    reach = int(15 * variance**0.5)
    support = np.arange(-reach, reach + 1)
    weights = np.exp(-(support**2) / (2 * variance))
    return support, weights / weights.sum()


def chi_square_p_value(samples, support, pmf):
    """Each tail is pooled into the last cell that expects 10 samples."""
    low, high = support[pmf * len(samples) >= 10][[0, -1]]
    expected = np.bincount(support.clip(low, high) - low, pmf) * len(samples)
    observed = np.bincount(samples.clip(low, high) - low, minlength=len(expected))
    return stats.chisquare(observed, expected).pvalue


@pytest.mark.parametrize("bound", [3, 3 * 2**22, 3 * 2**30, 3 * 2**61])
def test_integers_below_a_bound_are_uniform(bound):
    # At the last bound, a remainder without rejection favours the lower thirds by half.
    values = SecretStream(KEY).below(bound, 60_000)
    assert values.dtype == np.int64
    assert 0 <= values.min() <= values.max() < bound
    for cells in values // (bound // 3), values % 3:
        assert stats.chisquare(np.bincount(cells, minlength=3)).pvalue > 1e-3


def test_a_stream_advances_and_reads_every_word_of_its_key():
    def stream(words):
        return SecretStream(jax.random.wrap_key_data(np.array(words, np.uint32), impl="rbg"))

    first, again = stream([0] * 4), stream([0] * 4)
    assert first.below(2**63, 1) == again.below(2**63, 1)
    streams = [first, stream([0] * 4), *map(stream, np.eye(4))]
    assert len({each.below(2**63, 1).item() for each in streams}) == 6


@pytest.mark.parametrize("std", [0, 1.3, 6, 40.5])
def test_discrete_gaussian_follows_its_pmf(std):
    samples = discrete_gaussian(SecretStream(KEY), std, (300_000,))
    assert chi_square_p_value(samples, *gaussian_pmf(std)) > 1e-3
    assert abs(np.corrcoef(samples[1:] ** 2, samples[:-1] ** 2)[0, 1]) < 0.008


def test_short_draws_follow_the_same_pmf():
    stream = SecretStream(KEY)
    samples = np.concatenate([discrete_gaussian(stream, 1.0, (4,)) for _ in range(1500)])
    assert chi_square_p_value(samples, *gaussian_pmf(1.0)) > 1e-3


@pytest.mark.parametrize("std", [1e4, 1e7, 1e8])
def test_wide_noise_is_gaussian_down_to_its_last_digit(std):
    samples = discrete_gaussian(SecretStream(KEY), std, (100_000,))
    assert stats.kstest(samples / std, "norm").pvalue > 1e-3
    assert stats.chisquare(np.bincount(samples % 10)).pvalue > 1e-3


def test_the_variance_is_rounded_up_and_only_just():
    for std in 0, *np.geomspace(1e-3, 1e8, 300):
        excess = discrete._proposal(std).variance / (Fraction(std) ** 2 + 3) - 1
        assert 0 <= excess < 2e-7


def test_a_far_candidate_does_not_overflow():
    proposal = discrete._proposal(1e7)
    whole, part, denominator = discrete._rejection_exponent(np.array([-(10**10)]), *proposal)
    exact = (10**10 - proposal.shift) ** 2 / (2 * proposal.variance)
    assert whole.item() + Fraction(part.item(), denominator) == exact


@pytest.mark.parametrize("scale", [1, 2, 25])
def test_discrete_laplace_follows_its_pmf(scale):
    samples = discrete_laplace(SecretStream(KEY), scale, (300_000,))
    support = np.arange(-40 * scale, 40 * scale + 1)
    assert chi_square_p_value(samples, support, stats.dlaplace.pmf(support, 1 / scale)) > 1e-3


@pytest.mark.parametrize("sampler", [discrete_gaussian, discrete_laplace])
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 3)])
def test_integer_noise_takes_any_shape(sampler, shape):
    noise = sampler(SecretStream(KEY), 2, shape)
    assert (noise.shape, noise.dtype) == (shape, np.int64)


def test_bad_parameters_are_refused():
    stream = SecretStream(KEY)
    for std in -1, math.nan, math.inf, 1e9:
        with pytest.raises(InputError, match="std"):
            discrete_gaussian(stream, std, (1,))
    for bad in 0, 1.5, 2**64:
        with pytest.raises(InputError, match="scale"):
            discrete_laplace(stream, bad, (1,))
        with pytest.raises(InputError, match="bound"):
            stream.below(bad, 1)
        with pytest.raises(InputError, match="delta"):
            naming_threshold(1.0, delta=bad)


@pytest.mark.parametrize("std", [0, 0.7, 3, 25, 1000])
def test_one_row_is_named_with_probability_at_most_delta(std):
    support, pmf = gaussian_pmf(std)
    for delta in np.geomspace(1e-15, 0.9, 60):
        threshold = naming_threshold(std, delta=delta)
        assert pmf[1 + support > threshold].sum() <= delta
        if delta < 0.1:  # within 1 of the lowest threshold that would do
            assert pmf[1 + support > threshold - 2].sum() > delta


@pytest.mark.parametrize("std", [0.7, 2, 8, 30])
@pytest.mark.parametrize("releases", [1, 10])
def test_the_continuous_accountant_covers_discrete_noise(std, releases):
    sigma = math.sqrt(discrete._proposal(std).variance)
    grid = {"value_discretization_interval": 1e-3 / std, "use_connect_dots": True}
    ours = pld.from_discrete_gaussian_mechanism(sigma, **grid).self_compose(releases)
    accounted = pld.from_gaussian_mechanism(std, **grid).self_compose(releases)
    for delta in 1e-3, 1e-6, 1e-9:
        assert ours.get_epsilon_for_delta(delta) <= accounted.get_epsilon_for_delta(delta)


def as_words(data):
    return np.frombuffer(data, "<u4")


def reference_keystream(key, nonce, size):
    secret = np.asarray(jax.random.key_data(key), "<u4").tobytes()
    cipher = algorithms.ChaCha20(secret, np.array([0, *nonce], "<u4").tobytes())
    return Cipher(cipher, mode=None).encryptor().update(bytes(size))


@pytest.mark.parametrize(
    ("secret", "counter", "nonce", "expected"),
    [
        (
            bytes(range(32)),
            1,
            bytes.fromhex("000000090000004a00000000"),
            "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
            "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e",
        ),
        (
            bytes(32),
            0,
            bytes(12),
            "76b8e0ada0f13d90405d6ae55386bd28bdd219b8a08ded1aa836efcc8b770dc7"
            "da41597c5157488d7724e03fb8d84a376a43b8f41518a11cc387b669b2ee6586",
        ),
        (
            bytes(32),
            1,
            bytes(12),
            "9f07e7be5551387a98ba977c732d080dcb0f29a048e3656912c6533e32ee7aed"
            "29b721769ce64e43d57133b074d839d531ed1f28510afb45ace10a1f4b794d6f",
        ),
    ],
    ids=["2.3.2", "A.1-1", "A.1-2"],
)
def test_the_block_function_gives_rfc_8439s_vectors(secret, counter, nonce, expected):
    block = chacha.block_function(as_words(secret), np.uint32([counter]), as_words(nonce))
    np.testing.assert_array_equal(block[:, 0], as_words(bytes.fromhex(expected)))


@pytest.mark.parametrize("count", [3, 601])  # the second ends within a tile
def test_streams_are_chacha20_under_nested_vmap(count):
    keys, streams = jax.random.split(SECRET), np.uint32([0, 7, 2**32 - 1])
    each_stream = jax.vmap(lambda key, s: chacha.stream_blocks(key, count, s), (None, 0))
    blocks = np.asarray(jax.jit(jax.vmap(each_stream, (0, None)))(keys, streams))
    for i, j in np.ndindex(2, 3):
        expected = reference_keystream(keys[i], (4, streams[j], 0), 64 * count)
        np.testing.assert_array_equal(blocks[i, j].T.ravel(), as_words(expected))


@pytest.mark.parametrize("width", [8, 16, 32, 64])
def test_random_bits_are_the_keystream(width):
    with jax.enable_x64(width == 64):
        bits = np.asarray(jax.random.bits(SECRET, (3, 23), f"uint{width}"))
    assert bits.tobytes() == reference_keystream(SECRET, (3, 0, 0), bits.nbytes)


def test_no_two_uses_of_a_secret_key_share_a_word():
    uses = [
        jax.random.key_data(SECRET),
        jax.random.key_data(jax.random.split(SECRET, (2, 3))),
        *(jax.random.key_data(jax.random.fold_in(SECRET, i)) for i in range(6)),
        jax.random.bits(SECRET, (99,)),
        *(chacha.stream_blocks(SECRET, 3, i) for i in range(6)),
        SecretStream(SECRET).below(2**63, 50),
    ]
    # Halving drops the one bit that the host's stream would not show.
    words = np.concatenate([np.ravel(use).view(np.uint32) for use in uses]) // 2
    assert len(np.unique(words)) == len(words)


def test_threefry_noise_does_not_show_its_keys_children():
    children = jax.random.key_data(jax.random.split(KEY, 100))
    words = jax.jit(noise._threefry_words, static_argnums=1)(KEY, 100, noise.SOLE_STREAM)
    assert not np.isin(words, children).any()


@pytest.mark.parametrize(("make", "words"), [(secret_key, 8), (fast_key, 2)])
def test_keys_are_fresh_unless_seeded_and_use_the_whole_seed(make, words):
    def bits(seed):
        return jax.random.key_data(make(seed)).tolist()

    assert bits(7) == bits(np.int64(7))
    assert len(np.unique([bits(seed) for seed in (None, None, 7, 7 + 2**32, 7 + 2**300)])) == (
        5 * words
    )
    with pytest.raises(InputError, match="seed"):
        make(-1)


def test_a_fast_key_gives_the_numbers_that_stored_searches_saw():
    key = fast_key(7)
    assert jax.random.key_data(key).tolist() == [2083679832, 3939563265]
    for same in key, jax.random.key_data(key):
        np.testing.assert_allclose(
            jit_normal(same, (3,)), [0.12915778, 0.40915033, 1.14816296], rtol=1e-6
        )
    _, drawn = jax.jit(partial(walk, shape=(1, 4), sample_rate=0.01, rows=1000))(key, 0)
    assert drawn.indices.tolist() == [[66, 154, 162, 185]]


@pytest.mark.parametrize(("impl", "words"), [(chacha.CHACHA20, 8), ("rbg", 4)], ids=["own", "rbg"])
@pytest.mark.parametrize("sampler", [standard_normal, standard_exponential])
def test_every_bit_of_a_long_key_changes_the_noise(impl, words, sampler):
    one_bit_set = np.packbits(np.eye(32 * words, dtype=bool), axis=1).view(np.uint32)
    keys = jax.random.wrap_key_data(one_bit_set, impl=impl)
    draws = jax.jit(jax.vmap(partial(sampler, shape=(2,))))(keys)
    assert len(np.unique(draws, axis=0)) == 32 * words


def test_a_key_longer_than_chachas_is_absorbed_whole():
    derived = jax.jit(jax.vmap(chacha._derive))(np.eye(20, dtype=np.uint32))
    assert len(np.unique(derived)) == derived.size


def test_a_secret_key_survives_pickling_and_unwrapping():
    unwrapped = jax.random.key_data(SECRET)
    for copy in (
        pickle.loads(pickle.dumps(SECRET)),
        jax.random.wrap_key_data(unwrapped, impl=jax.random.key_impl(SECRET)),
    ):
        assert copy == SECRET
        np.testing.assert_array_equal(jit_normal(copy, (3,)), jit_normal(SECRET, (3,)))


@either_key
def test_noise_is_gaussian_into_its_tails_and_uncorrelated(key):
    draws = np.asarray(jit_normal(key, (2, 2_000_000)))
    # Kolmogorov and Smirnov's statistic, on a grid that spares the sort.
    counts, edges = np.histogram(draws, 2000, (-7, 7))
    distance = np.abs(counts.cumsum() / draws.size - stats.norm.cdf(edges[1:])).max()
    assert stats.kstwobign.sf(distance * draws.size**0.5) > 0.01
    assert (np.abs(draws) > 4).sum() == pytest.approx(2 * stats.norm.sf(4) * draws.size, rel=0.2)
    assert np.abs(np.corrcoef(draws.reshape(8, -1) ** 2) - np.eye(8)).max() < 0.006


@either_key
@pytest.mark.slow
def test_the_walks_gaps_are_geometric(key):
    _, drawn = jax.jit(partial(walk, shape=(25_000, 4), sample_rate=0.1, rows=10**7))(key, 0)
    gaps, support = np.diff(np.ravel(drawn.indices)), np.arange(1, 400)
    assert chi_square_p_value(gaps, support, stats.geom.pmf(support, 0.1)) > 1e-3


@either_key
@pytest.mark.parametrize("sampler", [standard_normal, standard_exponential])
@pytest.mark.parametrize("shape", [(), (0,), (3, 7)])
def test_noise_takes_any_shape(key, sampler, shape):
    assert jax.eval_shape(partial(sampler, shape=shape), key).shape == shape


def test_the_fine_uniform_is_precise_at_both_ends():
    lower = [0, 1, 2**32 - 1, 2**32, 2**64 - 1, 2**64, 2**95 - 1]
    values = lower + [2**96 - 1 - value for value in lower]
    words = np.uint32([[value >> shift & 2**32 - 1 for value in values] for shift in (64, 32, 0)])
    uniforms = (np.array(lower, float) + 0.5) / 2.0**96
    expected = [*-np.log(uniforms), *-np.log1p(-uniforms)]
    np.testing.assert_allclose(jax.jit(noise._fine_exponential)(words), expected, rtol=1e-6)


@pytest.mark.parametrize(("word", "exponential"), [(0, 97 * math.log(2)), (2**32 - 1, 2.0**-97)])
def test_extreme_words_reach_the_ends_of_the_tails(monkeypatch, word, exponential):
    monkeypatch.setattr(
        noise, "stream_blocks", lambda _, count, stream: jnp.full((16, count), word, jnp.uint32)
    )
    pair = jax.jit(lambda key: standard_normal(key, (2,)))(SECRET)  # traced anew, with the patch
    radius = np.linalg.norm(np.asarray(pair, float))
    np.testing.assert_allclose(radius, math.sqrt(2 * exponential), rtol=1e-5)  # 11.6 at most
    _, drawn = jax.jit(partial(walk, shape=(1, 1), sample_rate=0.01, rows=10**6))(SECRET, 0)
    assert drawn.indices.item() == int(exponential / -math.log(0.99))


@pytest.mark.parametrize("noise_multiplier", [0.35, 0.5, 1, 100])
@pytest.mark.parametrize("batch_size", [32, 4096, 10**7])
def test_the_cut_tail_is_negligible_at_ten_million_rows(noise_multiplier, batch_size):
    mechanism = Mechanism.from_epochs(
        noise_multiplier=noise_multiplier, rows=10**7, batch_size=batch_size, epochs=1000
    )
    assert 0 < tail_delta(mechanism, 10**6) < 1e-9 / 1000


@pytest.mark.parametrize("noise_multiplier", [0.1, 0.2, 0.35, 2])
@pytest.mark.parametrize("pairs", [1, 3, 1000])
def test_tail_delta_bounds_the_chance_of_leaving_the_disc(noise_multiplier, pairs):
    edge, bound = math.sqrt(194 * math.log(2)), tail_delta(Mechanism(noise_multiplier), 2 * pairs)
    for moved in 1, pairs:  # the row's gradient is in one pair, or spread over all
        shift = 1 / noise_multiplier / moved**0.5
        outside, _ = integrate.quad(stats.rice.pdf, edge, edge + 10, (shift,), epsabs=0)
        assert 0 < moved * outside <= bound
    repeated = tail_delta(Mechanism(noise_multiplier, 0.5, 4), 2 * pairs)
    assert repeated >= min(2 * bound, 1)


def test_too_little_noise_has_no_tail_bound():
    assert tail_delta(Mechanism(0.0), 1) == tail_delta(Mechanism(0.05), 1) == 1


class Dropping(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.remat(nn.Dropout)(0.1, deterministic=False)(x))


@pytest.mark.slow
def test_a_secret_key_trains_a_flax_model_with_dropout():
    x = np.random.default_rng(0).normal(size=(2000, 2)).astype("f")
    options = {"epochs": 5, "batch_size": 100, "noise_multiplier": 1.0, "max_grad_norm": 1.0}
    trained = privacy.fit(SECRET, Dropping(), x, x[:, 0] > 0, optimizer=optax.adam(0.1), **options)
    assert ((x @ np.ravel(trained.params["Dense_0"]["kernel"]) > 0) == (x[:, 0] > 0)).mean() > 0.93


def test_a_secret_key_drives_a_sweep():
    def spread(key, variance):
        rows = jnp.zeros((5000, 2))
        return {"spread": privacy.perturb_inputs(key, rows, noise_variance=variance).var()}

    grid = {"variance": [1.0, 4.0]}
    table = fairpriv_jax.sweep(spread, SECRET, grid, chunk_size=2)
    np.testing.assert_allclose(table["spread"], [1, 4], rtol=0.05)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.slow
def test_training_with_a_secret_key_stays_on_an_accelerator(platform):
    def train(key, x):
        params = Dropping().init(key, x[0])["params"]
        options = {"optimizer": optax.sgd(0.1), "max_grad_norm": 1.0, "microbatch_size": 8}
        return privacy.dp_sgd(key, Dropping(), params, x, x, mechanism=Mechanism(1.0), **options)

    traced = jax.jit(jax.vmap(train)).trace(jax.random.split(SECRET), jnp.zeros((2, 50, 1)))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert "optimization_barrier" in text  # from the cipher's rounds
    assert not re.findall(r"callback|threefry|stablehlo\.(?:send|recv|infeed|outfeed)", text)
