from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

from fairpriv_jax import pipeline, privacy
from fairpriv_jax.pipeline import bounds, descent, evidence, facts, fit, ledger
from fairpriv_jax.privacy import dp_sgd

pytestmark = pytest.mark.slow


def test_the_audit_finds_no_more_than_the_stated_epsilon():
    found = pipeline.audit(jax.random.key(0), epsilon=1.0)
    assert {"scores", "groups", "kinds", "people", "fairness"} <= found.keys()
    assert max(found.values()) <= 1.0


def unclipped(*arguments, mechanism, max_grad_norm, **options):
    same_noise = replace(mechanism, noise_multiplier=mechanism.noise_multiplier / 1e3)
    return dp_sgd(*arguments, mechanism=same_noise, max_grad_norm=1e3 * max_grad_norm, **options)


def quarter_noise(*arguments, mechanism, **options):
    quiet = replace(mechanism, noise_multiplier=mechanism.noise_multiplier / 4)
    return dp_sgd(*arguments, mechanism=quiet, **options)


def exact_bounds(allowance, columns, share, people):
    return [(column.min(), column.max() + 1) for column in columns]


def exact_names(allowance, columns, share=1.0):
    return [tuple(np.array(column.names)[column.counts() > 0]) for column in columns]


def exact_kinds(allowance, table, rows):
    kinds = {c.name: facts.kind_of(c, table.tally(c.name, rows)) for c in table.declared.columns}
    return tuple(filter(None, map(facts.as_feature, kinds, kinds.values())))


def faint_counts(allowance, request, rounds, drawn=evidence._drawn):
    noise, std = drawn(allowance, request, rounds)
    return noise // 30, std


@pytest.mark.parametrize(
    ("part", "module", "name", "fault"),
    [
        ("scores", descent, "dp_sgd", unclipped),
        ("scores", descent, "dp_sgd", quarter_noise),
        ("bounds", bounds, "_knots", exact_bounds),
        ("categories", bounds, "common_names", exact_names),
        ("groups", facts, "common_names", exact_names),
        ("kinds", facts, "_columns", exact_kinds),
        ("people", ledger, "_count_noise", lambda stream, scale: 0),
        ("fairness", evidence, "_drawn", faint_counts),
    ],
)
def test_the_audit_catches_a_planted_fault(monkeypatch, part, module, name, fault):
    monkeypatch.setattr(module, name, fault)
    if module is descent:  # new functions, so that this is traced anew and no other test gets it
        monkeypatch.setattr(fit, "trained", jax.jit(partial(fit.trained.__wrapped__)))
    assert pipeline.audit(jax.random.key(0), epsilon=1.0, parts=[part])[part] > 1.0


@pytest.mark.parametrize("epsilon", [0.0, 1.0, 2.5])
def test_the_bound_is_valid_and_nearly_tight_for_randomised_response(epsilon):
    generator = np.random.default_rng(0)
    included = generator.random(50_000) < 0.5
    told = included ^ (generator.random(50_000) < 1 / (1 + np.exp(epsilon)))
    assert epsilon - 0.1 <= privacy.epsilon_lower_bound(told, included, delta=1e-9) <= epsilon
