"""The default learner, and the private releases that shape its features."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.isotonic import IsotonicRegression

import fairpriv_jax
from fairpriv_jax import InputError, privacy
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.model import Categorical, Coded, Model, Numeric
from fairpriv_jax.model.encoding import encode, knots_between
from fairpriv_jax.pipeline import codes, correlations, pairs, screening
from fairpriv_jax.pipeline.calibration import Sample, calibration_curve
from fairpriv_jax.pipeline.learners import scorecard
from fairpriv_jax.pipeline.ledger import Allowance
from fairpriv_jax.pipeline.release import prepare
from fairpriv_jax.pipeline.scales import Curve, noisy_shares, rare_ties
from fairpriv_jax.pipeline.structure import Structure
from fairpriv_jax.privacy.discrete import SecretStream
from fairpriv_jax.workflows.train import TrainOptions, make_plan

ROWS = 12_000


def allowance(noise_multiplier):
    return Allowance(SecretStream(privacy.secret_key(0)), noise_multiplier)


def trained(x, logits, **options):
    """The training, and the points of accuracy by which it falls short of the true rule."""
    generator = np.random.default_rng(1)
    labels = generator.random(len(x)) < expit(logits)
    frame = pd.DataFrame(x).add_prefix("x").assign(y=labels, g=generator.choice([*"ab"], len(x)))
    roles = {"label": "y", "positive": True, "group": "g", "max_gap": 1.0, "seed": 0}
    training = fairpriv_jax.train(frame, test=frame, **roles, **options)
    return training, 100 * (np.mean(labels == (logits > 0)) - training.summary["test_accuracy"])


@pytest.fixture
def x():
    return np.random.default_rng(0).normal(size=(ROWS, 4))


def test_pairs_are_found_where_there_are_any_and_survive_saving(x):
    training, shortfall = trained(x, 2 * x[:, 0] * x[:, 2] + x[:, 3])
    assert [pair.columns for pair in training.model.scorer.pairs] == [[0, 2]]
    assert shortfall < 2
    rows, reopened = training.table.frame, Model.from_json(training.model.to_json())
    ours, theirs = (fairpriv_jax.predict(m, rows, scores=True) for m in (training.model, reopened))
    pd.testing.assert_frame_equal(ours, theirs, atol=1e-6)
    assert "&#39;x0&#39; with &#39;x2&#39;" in training.report()
    assert trained(x, x @ [3, 2, 1, 0])[0].model.scorer.pairs == []


def test_contributions_add_up_to_the_logit(x):
    scorer = trained(x, 2 * x[:, 0] * x[:, 2] + x[:, 3])[0].model.scorer
    places = np.random.default_rng(0).choice([np.nan, *np.linspace(0, 256, 99)], (500, 4))
    assert np.ptp(scorer.logits(places) - scorer.contributions(places).sum(1)) < 1e-4


def test_a_signal_in_the_difference_of_close_columns(x):
    close = x[:, :1] + 0.05 * x
    assert trained(close, 40 * (close[:, 1] - close[:, 2]))[1] < 2


def test_integer_codes_are_told_apart(x):
    which = np.random.default_rng(0).integers(8, size=ROWS)
    x[:, 0] = np.array([111, 112, 113, 114, 1131, 1132, 1133, 1140])[which]
    assert trained(x, 3.0 * (-1) ** which)[1] < 1


def test_dozens_of_codes_are_told_apart_by_their_labels(x):
    x[:, 0] = which = np.random.default_rng(0).integers(30, size=ROWS)
    assert trained(x, np.random.default_rng(2).normal(0, 2, 30)[which])[1] < 2


@pytest.mark.parametrize(
    ("rows", "columns", "epsilon"), [(1000, 60, 1.0), (3000, 230, 0.01), (20_000, 40, 0.1)]
)
def test_every_release_at_once_leaves_a_share_for_training(rows, columns, epsilon):
    x = np.random.default_rng(0).normal(size=(rows, columns))
    table = fairpriv_jax.data.load((x, x[:, 0] > 0, x[:, 1] > 0))
    plan = make_plan(TrainOptions(epsilon=epsilon, repair=0.5, reweigh=True))
    ledger = prepare(privacy.secret_key(0), table, np.arange(rows), plan).ledger
    counts = [own.noise_multiplier for own in ledger.charges[1:-1]]
    assert np.sum((ledger.noise_multiplier / np.array(counts)) ** 2) < 0.71
    assert ledger.epsilon() <= epsilon


@pytest.mark.slow
def test_one_strong_column_among_hundreds():
    x = np.random.default_rng(0).normal(size=(3000, 150))
    training, shortfall = trained(x, 3 * x[:, 77], monotone="x5:up")
    assert "x5" in [column.name for column in training.model.layout.columns]
    assert shortfall < 3
    assert "chose among them" in repr(training)


def test_a_smooth_truth_gets_a_smooth_curve(x):
    for scores in trained(x, x[:, 0] - x[:, 1] ** 2 + 1)[0].model.scorer.scores:
        slopes = np.diff(scores[:-1])
        assert np.count_nonzero(np.diff(np.sign(slopes[abs(slopes) > 1e-6]))) < 20


@pytest.mark.parametrize("blind", [False, True])
def test_monotone_columns_keep_their_direction_against_the_rows(x, blind):
    logits = np.sin(3 * x[:, 0]) + x[:, 0] + x[:, 1] + 2 * x[:, 0] * x[:, 2]
    model = trained(x, logits, monotone="X0:up, x1:down", group_blind=blind)[0].model
    for name, sign in ("x0", 1), ("x1", -1):
        for other in -2.0, 2.0:
            rows = pd.DataFrame(other, range(200), ["x0", "x1", "x2", "x3"]).assign(g="a")
            rows[name] = np.linspace(-3, 3, 200)
            scores = fairpriv_jax.predict(model, rows, scores=True).probability
            assert (sign * np.diff(scores) >= -1e-6).all()
    assert np.ptp(model.scorer.scores[0]) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "income"}, "income:up"),
        ({"monotone": "income:up,income:down"}, "both up and down"),
        ({"monotone": "job:up"}, "numeric features, and not 'job'"),
        ({"monotone": {"incom": "up"}}, "Did you mean 'income'"),
        ({"monotone": "age:up", "model": fairpriv_jax.networks.MLP((4,))}, "Only the scorecard"),
    ],
)
def test_a_bad_direction_is_refused(people, roles, options, message):
    with pytest.raises(InputError, match=message):
        fairpriv_jax.train(people, **roles, **options)


def test_isotonic_regression_matches_scikit_learn():
    values, shares = np.random.default_rng(0).random((2, 50))
    expected = IsotonicRegression().fit_transform(np.arange(50), values, sample_weight=shares)
    np.testing.assert_allclose(jax.jit(scorecard._isotonic)(values, shares), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_it_clips_and_saves_as_a_dense_model_on_the_same_features_would(seed):
    generator = np.random.default_rng(seed)
    columns = [*(Numeric(n, knots_between(0, 9)) for n in "ab"), Categorical("c", ("x", "y"))]
    numbers = generator.choice([0, 1.7, np.nan, 99, *generator.uniform(0, 9, 9)], (2, 200))
    values = dict(zip("ab", numbers, strict=True))
    values["c"] = Coded(generator.integers(-1, 2, 200), ("x", "y"))
    places = encode(columns, values, np.full((200, 8), np.nan, np.float32))
    rows = Dataset(places, generator.integers(0, 2, 200), generator.integers(0, 3, 200))
    counted = list(zip(columns, places.T, strict=False))
    shares = noisy_shares(allowance([0.1, 5.0, 500.0][seed]), counted, 200, 256)
    found = replace(
        Structure(columns, shares, 1e3, columns, np.array([0.5, 0.4, 0.1])),
        whitening=generator.normal(size=(2, 2)),
        pairs=[pairs.ChosenPair((0, 1), 0.1), pairs.ChosenPair((1, 2), 0.01)],
    )
    trainable = scorecard.Scorecard().set_up(found)
    weights = generator.normal(size=len(trainable.basis.centre)).astype("f")
    dense, clipped, table, logits = jax.device_get(dense_and_clipped(trainable, weights, rows))

    each = (expit(dense @ weights) - rows.labels)[:, None] * dense
    expected = 0.3 / np.maximum(np.linalg.norm(each, axis=1), 0.3) @ each
    np.testing.assert_allclose(clipped["coefficients"], expected, atol=1e-4)
    saved = trainable.scorer(table, columns).logits(places[:, :3])
    np.testing.assert_allclose(saved, logits, atol=1e-4)
    with_group = saved + trainable.group_offsets(table)[rows.groups]
    np.testing.assert_allclose(with_group, dense @ weights, atol=1e-4)


@jax.jit
def dense_and_clipped(trainable, weights, rows):
    params, module = {"coefficients": weights}, trainable.module()
    examples, table = trainable.examples(rows), trainable.finished(params)
    dense = jax.jacobian(lambda own: module.apply({"params": own}, examples)[:, 0])(params)
    options = {"mask": np.ones(200, bool), "max_grad_norm": 0.3}
    clipped = privacy.clipped_gradient_sum(
        module, privacy.logistic_loss, params, examples, rows.labels, **options
    )
    return dense["coefficients"], clipped, table, trainable.logits(table, rows.features)


class Replayed(Allowance):
    """Notes what it is asked to release, and answers as the first such run was answered."""

    def __init__(self, answers):
        super().__init__(SecretStream(privacy.secret_key(0)), 3.0)
        self.answers, self.asked = answers, []

    def release(self, histograms, share=1.0, *, unit=1):
        self.asked.append([own / unit for own in histograms])
        if len(self.answers) < len(self.asked):
            self.answers.append(super().release(histograms, share, unit=unit))
        return self.answers[len(self.asked) - 1]


def screening_of(own, x, labels):
    values = {"n": x[:, 0], "t": np.round(x[:, 1]), "c": Coded((x[:, 2] > 0) * 1, ("a", "b"))}
    screening.screened(own, [Numeric("n"), Numeric("t"), Categorical("c")], values, labels, 1)


def pairs_of(own, x, labels):
    bands = np.clip(x + 3, 0, 5).astype(np.uint8)
    shares = np.random.default_rng(0).dirichlet(np.ones(6), x.shape[1])
    pairs.choose_pairs(own, bands, labels, np.array([-0.5, 1]), shares, 300, 1.0)


FLAT = Curve.of(Numeric("x", knots_between(0, 1)), np.full(258, 1 / 258))
RELEASES = {
    "screening": screening_of,
    "pairs": pairs_of,
    "whitening": lambda own, x, _: correlations.whitening(own, x, 300, 1.0),
    "codes": lambda own, x, labels: codes.roughness(
        own, {0: FLAT}, np.clip(20 * x + 99, 0, 256), labels * 2.0 - 1, 300, 1.0
    ),
    "calibration": lambda own, x, labels: calibration_curve(
        own, Sample(x[:, 0], labels, 1 + 3 * (x[:, 1] > 0), 4), 300, pinned=False
    ),
    "ties": lambda own, x, _: rare_ties(own, {0: np.eye(258)[0]}, np.clip(99 * x, 0, 256), 300),
}


@pytest.mark.parametrize("name", RELEASES)
def test_one_person_moves_each_release_by_at_most_1(name):
    generator, moved = np.random.default_rng(0), []
    x, labels = (
        generator.normal(size=(300, 6)) + generator.normal(size=(300, 1)),
        np.arange(300) % 3 == 0,
    )
    RELEASES[name](before := Replayed([]), x, labels * 1)
    for scale in np.repeat([0.3, 1, 3, 100], 10):
        added = (
            np.vstack([x, scale * generator.normal(size=6)]),
            np.append(labels, generator.integers(2)),
        )
        RELEASES[name](after := Replayed(before.answers), *added)
        for ours, theirs in zip(after.asked, before.asked, strict=True):
            moved += [np.linalg.norm(a - b) for a, b in zip(ours, theirs, strict=True)]
    assert 0.9 < max(moved) <= 1
