"""The hot paths lower for accelerators that are not here, and never call back to the host."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from fairpriv_jax import chernoff, data, fairness, networks, pareto, privacy, ratio
from fairpriv_jax.pareto.propose import _score_and_climb
from fairpriv_jax.pareto.surrogate import _fit_each
from fairpriv_jax.pipeline.budget import Budget, Stages
from fairpriv_jax.pipeline.fit import run_trial
from fairpriv_jax.pipeline.learners.flax_network import Network
from fairpriv_jax.pipeline.release import Plan, prepare
from fairpriv_jax.sweeps.runs import _run_chunk

KEY = jax.random.key(0)


def assert_stays_on_the_device(function, *arguments):
    traced = function.trace(*arguments)
    for platform in "cuda", "tpu":
        text = traced.lower(lowering_platforms=(platform,)).as_text()
        assert "stablehlo.while" in text
        assert not re.findall(r"callback|lapack|stablehlo\.(?:send|recv|infeed|outfeed)", text)


def assert_sweep_stays_on_the_device(function, *shared):
    """As an accelerator runs it: two runs under `vmap`."""
    mesh, chunk = jax.sharding.Mesh(jax.devices()[:1], "runs"), (jnp.arange(2), None)
    assert_stays_on_the_device(
        _run_chunk, lambda key, _, *rest: function(key, *rest), mesh, True, chunk, KEY, shared
    )


def test_the_check_sees_a_callback():
    noisy = jax.jit(lambda x: jax.lax.fori_loop(0, 9, lambda i, x: jax.debug.print("") or x, x))
    with pytest.raises(Exception, match=r"callback|send|backend"):
        assert_stays_on_the_device(noisy, 1.0)


@pytest.mark.parametrize(
    ("model", "shape"),
    [(networks.adult_network(), (5,)), (networks.SmallConvolution(), (28, 28, 1))],
)
def test_dp_sgd(model, shape):
    def train(key, mechanism, x, y):
        params = model.init(key, x[0])["params"]
        options = {"optimizer": optax.adam(0.1), "max_grad_norm": 1.0, "microbatch_size": 8}
        return privacy.dp_sgd(key, model, params, x, y, mechanism=mechanism, **options)

    rows = jnp.zeros((50, *shape)), jnp.zeros(50)
    assert_sweep_stays_on_the_device(train, privacy.Mechanism(1.0), *rows)


@pytest.mark.slow
@pytest.mark.parametrize("recipe", [chernoff.Recipe(), chernoff.paper_recipe()])
def test_a_chernoff_estimate(recipe):
    pair = ratio.Pair(jnp.zeros((200, 3)), jnp.array([100, 100]))
    assert_sweep_stays_on_the_device(chernoff.cross_fit, pair, recipe)


@pytest.mark.slow
@pytest.mark.parametrize("blind", [False, True])
def test_a_trial_of_the_pipeline(people, roles, blind):
    """Between them, the two cases have each learner and each way to meet the limit."""
    table, budget = data.load(people[:2000], **roles), Budget(1.0, 1e-5, 0.05, "parity")
    limit = budget.limit
    if blind:
        plan = Plan(budget, Stages(limit, (), None), Network(networks.MLP((4,))))
    else:
        plan = Plan(budget, Stages(limit, (fairness.Repair(0.5),), fairness.GroupThresholds(limit)))
    job = prepare(KEY, table, np.arange(2000), plan).job
    assert_sweep_stays_on_the_device(run_trial, (job, [job.rows]))


@pytest.mark.slow
def test_the_optimisers_fit_and_proposal(monkeypatch):
    checked = set()
    for function in _fit_each, _score_and_climb:

        def spy(*arguments, function=function):
            assert_stays_on_the_device(function, *arguments)
            checked.add(function)
            return function(*arguments)

        monkeypatch.setitem(function.__wrapped__.__globals__, function.__name__, spy)
    pareto.minimize(
        KEY,
        lambda x: np.hstack([x, 1 - x**2]),
        [(0, 1)],
        reference=(2, 2),
        evaluations=5,
        initial=4,
    )
    assert len(checked) == 2
