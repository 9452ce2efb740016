"""A user's flax network as the learner."""

import pickle
import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd
import pytest

import fairpriv_jax
from fairpriv_jax import InputError, networks
from fairpriv_jax.model import Model
from fairpriv_jax.pipeline.learners.modes import in_mode

ROLES = {"label": "y", "positive": 1, "group": "g", "max_gap": 1.0, "seed": 0}
MLP = networks.MLP((16,))
# It names the module's own layers, and would learn nothing if each round began its schedule anew.
LATE_START = optax.multi_transform(
    {"late": optax.adam(lambda step: 0.01 * (step > 100))}, {"Dense_0": "late", "Dense_1": "late"}
)


class Gated(nn.Module):
    """It has no fast gradient norms, two logits and dropout."""

    width: int = 8

    @nn.compact
    def __call__(self, x):
        hidden = nn.LayerNorm()(nn.Dense(self.width)(x) * nn.Dense(self.width)(x))
        return nn.Dense(2)(nn.Dropout(0.1, deterministic=False)(hidden))


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.BatchNorm(use_running_average=False, axis=-1)(x[None]))


@pytest.fixture(scope="module")
def products():
    """No additive model beats a coin on these rows, and the best rule gets 86%."""
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 12_000))
    y = 8 * a * b + generator.logistic(size=12_000) > 0
    groups, towns = generator.choice([*"pq"], (2, 12_000))
    return pd.DataFrame({"a": 500 + 80 * a, "b": b / 100, "town": towns, "g": groups, "y": y * 1})


@pytest.fixture(scope="module")
def trained(products):
    return fairpriv_jax.train(products, model=MLP, **ROLES)


@pytest.mark.slow
def test_a_network_learns_products(trained):
    assert trained.summary["epsilon"] <= 1
    assert trained.summary["test_accuracy"] > 0.82


@pytest.mark.slow
def test_a_built_in_network_predicts_without_jax_as_flax_does(trained, products, tmp_path):
    trained.save(tmp_path)
    products.assign(a=products.a.mask(products.index < 99)).to_csv(rows := tmp_path / "rows.csv")
    program = (
        "import sys, fairpriv_jax\n"
        "print(*fairpriv_jax.predict(*sys.argv[1:]).prediction)\n"
        "assert 'jax' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path, rows])
    by_flax = fairpriv_jax.predict(tmp_path, rows, module=MLP).prediction
    assert (np.array(printed.split(), int) != by_flax).sum() <= 1
    with pytest.raises(InputError, match="the one that trained"):
        fairpriv_jax.predict(tmp_path, rows, module=networks.MLP((16,), activation=nn.tanh))
    assert pickle.loads(pickle.dumps(MLP)) == MLP


@pytest.mark.slow
def test_any_other_module_saves_its_weights_and_predicts_when_given(products, tmp_path):
    settings = {"optimizer": optax.adam(0.02), "epochs": 20, "batch_size": 500, "max_grad_norm": 2}
    training = fairpriv_jax.train(products, model=Gated(), **settings, **ROLES)
    assert training.summary["test_accuracy"] > 0.8
    last = training.model.statement.ledger[-1]
    assert last.sample_rate == pytest.approx(500 / 9600, rel=0.05)
    assert last.sample_rate * last.steps == pytest.approx(20, rel=0.05)
    training.save(tmp_path)
    reopened = fairpriv_jax.predict(tmp_path, products, module=Gated())
    assert reopened.equals(fairpriv_jax.predict(training.model, products))
    with pytest.raises(InputError, match="module="):
        fairpriv_jax.predict(tmp_path, products)
    with pytest.raises(InputError, match="the one that trained"):
        fairpriv_jax.predict(tmp_path, products, module=Gated(9))


@pytest.mark.slow
@pytest.mark.parametrize(
    "stages", [{"repair": 0.5}, {"group_blind": True, "reweigh": True, "optimizer": LATE_START}]
)
def test_a_network_meets_the_limit_by_each_kind_of_stage(people, roles, stages):
    training = fairpriv_jax.train(people, test=people, model=MLP, seed=0, **roles, **stages)
    assert training.summary["test_gap"] < 0.07
    assert training.summary["test_accuracy"] > training.summary["majority_accuracy"] + 0.05
    reopened = Model.from_json(training.model.to_json())
    assert fairpriv_jax.predict(reopened, people).equals(
        fairpriv_jax.predict(training.model, people)
    )


@pytest.mark.slow
def test_a_search_takes_a_network_and_its_trial_needs_the_same_one(products, tmp_path):
    (config := tmp_path / "search.toml").write_text('[domain]\nstage = "thresholds"')
    options = {"model": MLP, "strategy": "random", "config": config, "epsilon": 8.0}
    front = fairpriv_jax.search(products, trials=4, out=tmp_path, **options, **ROLES)
    assert front.trials.test_accuracy.max() > 0.8
    with pytest.raises(InputError, match="another model"):
        fairpriv_jax.train(products, from_search=tmp_path, **ROLES)
    chosen = fairpriv_jax.train(products, from_search=tmp_path, model=MLP, epsilon=8.0, **ROLES)
    assert chosen.summary["test_accuracy"] > 0.8


class Flagged(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        return nn.Dropout(0.5)(x, not train)


@pytest.mark.parametrize(
    "module",
    [
        Flagged(),
        nn.Sequential([nn.Dropout(0.5)]),
        nn.Sequential([nn.Dropout(0.5, deterministic=False)]),
        nn.Sequential([nn.MultiHeadAttention(1, dropout_rate=0.5, deterministic=False)]),
    ],
)
@pytest.mark.parametrize("training", [True, False])
def test_dropout_is_on_in_training_alone(module, training):
    def traced(key):
        with in_mode(module, training=training) as flags:
            return module.init_with_output({"params": key, "dropout": key}, x, **flags)

    x = np.ones((4, 2), np.float32)
    assert ("_bernoulli" in str(jax.make_jaxpr(traced)(jax.random.key(0)))) == training


def test_the_settings_that_are_reported_are_those_that_ran(people, roles):
    training = fairpriv_jax.train(people, test=people, epochs=1, batch_size=600, seed=0, **roles)
    last = training.model.statement.ledger[-1]
    assert last.steps == 20
    assert training.summary["settings"]["epochs"] == last.steps * last.sample_rate
    with pytest.raises(InputError, match="diverged"):
        fairpriv_jax.train(people, test=people, learning_rate=1e30, **roles)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "mlp"}, "flax linen module"),
        ({"model": nn.Dense(3)}, "one logit"),
        ({"model": Normalised()}, "BatchNorm"),
        ({"optimizer": "adam"}, "optax"),
        ({"optimizer": optax.sgd(1), "learning_rate": 1}, "own learning rate"),
        ({"epochs": 0}, "epochs must be a positive"),
        ({"batch_size": "64"}, "batch_size must be a positive"),
    ],
)
def test_a_learner_that_cannot_train_is_refused(products, options, cause):
    with pytest.raises(InputError, match=cause):
        fairpriv_jax.train(products, **options, **ROLES)
