"""The compiled part of the pipeline: stages before training, DP-SGD, and the stage after it."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax import fairness
from fairpriv_jax.core import Scalar
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness import Exact, Limit, Prices, Rule, Thresholds
from fairpriv_jax.pipeline.classifier import Classifier, RowByRow, Structure, table_logits
from fairpriv_jax.pipeline.encoding import INTERVALS
from fairpriv_jax.pipeline.evidence import NoisyEvidence
from fairpriv_jax.pipeline.plan import ROUNDS, Plan
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.privacy import dp_sgd
from fairpriv_jax.scorecard import Basis, Scorecard

_MICROBATCH_SIZE = 1024
_MOMENTUM = 0.8
_ACCURACY_SHARE = 0.15  # of each round's counts
_MOST_WEIGHT = 3.0  # more would leave most rows too faint for the noise
_AVERAGED_ROUNDS = 5  # about so many counts stand behind the prices at any time


def fit_classifier(
    key: PRNGKeyArray, plan: Plan, recipe: Recipe, basis: Basis, structure: Structure, rows: Dataset
) -> Classifier:
    """Guarantee: unless the recipe `reads_rows`, they are read only through the plan's mechanisms.

    It can be compiled and swept when all stages are pytrees and none reads rows.
    """
    training_key, after_key, *before_keys = jax.random.split(key, 2 + len(recipe.before))
    knots = jnp.tile(jnp.arange(INTERVALS + 1.0), (len(structure.numeric), 1))
    transforms = []
    for stage_key, stage in zip(before_keys, recipe.before, strict=True):
        exact = Exact(structure.numeric_part(rows), structure.group_count, knots)
        fitted = stage.fit(
            NoisyEvidence(stage_key, exact, plan.before, reads_rows=stage.reads_rows)
        )
        if isinstance(fitted, fairness.Weights):
            # Training counts no weight above 1.
            fitted = fairness.Weights(fitted.table / jnp.minimum(fitted.table.max(), _MOST_WEIGHT))
        elif structure.numeric:
            in_bulk = stage.reads_rows or type(fitted) is fairness.Remapping
            transforms.append(fitted if in_bulk else RowByRow(fitted))
        rows = structure.transformed(rows, fitted, alone=not stage.reads_rows)

    if recipe.after is None:
        table, intercept, rule = _train_blind(
            training_key, plan, recipe.limit, basis, structure, rows
        )
    else:
        table, intercept = _train(training_key, plan, basis, structure, rows)
        exact = _scored(structure, table, intercept, rows)
        rule = recipe.after.fit(
            NoisyEvidence(after_key, exact, plan.limit, reads_rows=recipe.after.reads_rows)
        )
    return Classifier(structure, tuple(transforms), table, intercept, rule)


def run_trial(
    key: PRNGKeyArray, lane: tuple[Plan, Recipe, Basis, Structure, Dataset, Sequence[Dataset]]
) -> list[Float[Array, "groups 2 2"]]:
    """Trains on the lane's rows, and counts the decisions on each of its held-out sets."""
    plan, recipe, basis, structure, rows, held_out = lane
    classifier = fit_classifier(key, plan, recipe, basis, structure, rows)
    return [
        fairness.confusion(
            classifier.decide(part.features, part.groups),
            part.labels,
            part.groups,
            group_count=structure.group_count,
        )
        for part in held_out
    ]


@jax.jit
def _train(
    key: PRNGKeyArray, plan: Plan, basis: Basis, structure: Structure, rows: Dataset
) -> tuple[Array, Array]:
    start = jnp.zeros_like(basis.centre)
    return basis.table(_descend(key, plan, basis, structure, rows, start, 0, 1))


@jax.jit
def _train_blind(
    key: PRNGKeyArray, plan: Plan, limit: Limit, basis: Basis, structure: Structure, rows: Dataset
) -> tuple[Array, Array, Rule]:
    """Trains in rounds. After each, a noisy count of decisions moves the groups' prices."""
    rule = Thresholds(jnp.zeros(structure.group_count), jnp.ones(structure.group_count, bool))

    def averaged(measured: fairness.Measured) -> fairness.Measured:
        return replace(measured, noise=measured.noise / _AVERAGED_ROUNDS**0.5)

    def run_round(carry: tuple[Array, Prices], index: Array) -> tuple[tuple, tuple]:
        coefficients, prices = carry
        training_key, count_key = jax.random.split(jax.random.fold_in(key, index))
        priced = prices.applied(limit, rows)
        coefficients = _descend(
            training_key, plan, basis, structure, priced, coefficients, index, ROUNDS
        )
        exact = _scored(structure, *basis.table(coefficients), rows)
        evidence = NoisyEvidence(count_key, exact, plan.limit)
        measured = limit.measure(evidence, rule, share=1 - _ACCURACY_SHARE)
        (right,), noise = evidence.count(
            lambda rows: ((rows.features > 0) != rows.labels,), (1,), share=_ACCURACY_SHARE
        )
        return (coefficients, prices.updated(limit, averaged(measured))), (
            coefficients,
            measured,
            right,
            noise,
        )

    start = jnp.zeros_like(basis.centre), Prices.start(limit, structure.group_count)
    _, (models, history, right, noise) = jax.lax.scan(run_round, start, jnp.arange(ROUNDS))
    chosen, feasible = fairness.best_round(limit, history, right, noise[0])
    _, supported = limit.aim(averaged(jax.tree.map(lambda leaf: leaf[chosen], history)))
    return *basis.table(models[chosen]), Thresholds(rule.logits, supported, feasible)


def _descend(
    key: PRNGKeyArray,
    plan: Plan,
    basis: Basis,
    structure: Structure,
    rows: Dataset,
    coefficients: Array,
    index: Array | int,
    rounds: int,
) -> Array:
    """Runs one of `rounds` equal parts of the plan's DP-SGD."""
    steps = plan.training.steps // rounds

    def learning_rate(step: Array) -> Array:
        """Decay to zero averages the noise of the late steps away."""
        return plan.learning_rate * (1 - _MOMENTUM) * (1 - (index + step / steps) / rounds)

    return dp_sgd(
        key,
        Scorecard(structure.sizes, basis),
        {"coefficients": coefficients},
        rows.features,
        rows.labels,
        optimizer=optax.sgd(learning_rate, _MOMENTUM),
        mechanism=replace(plan.training, steps=steps),
        max_grad_norm=plan.max_grad_norm,
        microbatch_size=_MICROBATCH_SIZE,
        weights=rows.weights if jnp.ndim(rows.weights) else None,  # type: ignore[arg-type]
    )["coefficients"]


def _scored(structure: Structure, table: Array, intercept: Scalar, rows: Dataset) -> Exact:
    logits = table_logits(structure, table, intercept, rows.features)
    return Exact(replace(rows, features=logits), structure.group_count)
