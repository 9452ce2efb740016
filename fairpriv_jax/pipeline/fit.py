"""The compiled part of the pipeline: stages before training, DP-SGD, and the stage after it."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from fairpriv_jax import fairness
from fairpriv_jax.core import STATIC, Scalar, is_traceable, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness import (
    Evidence,
    Exact,
    Limit,
    Measured,
    Multipliers,
    Rule,
    Stage,
    Thresholds,
    Transform,
)
from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.pipeline.budget import Stages
from fairpriv_jax.pipeline.evidence import NoiseSource, NoisyEvidence
from fairpriv_jax.pipeline.fitted import decided, transformed
from fairpriv_jax.pipeline.learners.protocol import Trainable
from fairpriv_jax.privacy import Mechanism, dp_sgd

ROUNDS = 30  # of training, each followed by counts, when the limit is met during training
_ACCURACY_SHARE = 0.15  # of each round's counts
_AVERAGED_ROUNDS = 5  # about so many counts stand behind the multipliers at any time


@pytree
class Descent:
    """What DP-SGD needs besides the rows. With an `optimizer`, `learning_rate` scales its steps."""

    trainable: Trainable
    mechanism: Mechanism
    batch_size: Scalar  # expected, by the noisy count of people
    max_grad_norm: Scalar
    learning_rate: Scalar
    people: int | Array  # their exact count, which only tells the sampler where the padding starts
    members: Int[Array, "people rows"] | None
    optimizer: optax.GradientTransformation | None = field(metadata=STATIC)
    microbatch_size: int = field(metadata=STATIC)


@pytree
class Job:
    """One training run, with padded shapes. Stack these for a sweep.

    A row whose group is `group_count` is in no named group: it trains, but no stage sees it.
    """

    stages: Stages
    descent: Descent
    rows: Dataset
    counted: Bool[Array, " rows"]  # one row for each person in a named group
    numeric: Int[Array, " columns"]  # those that stages before training see
    before_noise: tuple[NoiseSource, ...]
    limit_noise: NoiseSource
    group_count: int = field(metadata=STATIC)


class Checkpoint(NamedTuple):
    params: PyTree
    optimizer: optax.OptState


class Fitted(NamedTuple):
    transforms: tuple[Transform, ...]
    params: PyTree
    rule: Rule


class Round(NamedTuple):
    """What the counts after one round of training show."""

    measured: Measured
    right: Array  # decisions
    right_std: Array


def fit_job(key: PRNGKeyArray, job: Job) -> Fitted:
    """Guarantee: unless a stage `reads_rows`, they are read only by DP-SGD and noisy counts.

    It can be compiled and swept when all stages are pytrees and none reads rows. Called alone, it
    compiles DP-SGD and each stage apart, so that runs which differ in one still share the others.
    """
    job, stages, transforms = replace(job, rows=jax.device_put(job.rows)), job.stages, []
    for stage, noise in zip(stages.before, job.before_noise, strict=True):
        seen = Exact(job.rows, job.group_count, stage_knots(len(job.numeric)), job.counted)
        fitted, rows = _compiled(_fit_before, stage, noise)(stage, noise, seen, job.numeric)
        job = replace(job, rows=rows)
        transforms.append(fitted)
    if stages.after is None:
        alone = replace(job, stages=replace(stages, before=()), before_noise=())
        return Fitted(tuple(transforms), *_train_blind(key, alone))
    params, given = _train(key, job.descent, job.rows), (stages.after, job.limit_noise)
    rule = _compiled(_fit_stage, *given)(*given, _scored(job, params))
    return Fitted(tuple(transforms), params, rule)


def run_trial(key: PRNGKeyArray, run: tuple[Job, Sequence[Dataset]]) -> list[Bool[Array, " rows"]]:
    """Trains the run's job, and decides each of its held-out sets."""
    job, held_out = run
    fitted, decisions = fit_job(key, job), []
    for rows in held_out:
        for transform in fitted.transforms:
            rows = transformed(rows, transform, job.numeric, job.group_count, alone=True)
        logits = job.descent.trainable.logits(fitted.params, rows.features)
        decisions.append(decided(fitted.rule, logits, rows.groups, job.group_count))
    return decisions


def stage_knots(columns: int) -> Float[Array, "columns knots"]:
    return np.tile(np.arange(INTERVALS + 1, dtype=np.float32), (columns, 1))  # type: ignore[return-value]


def count_round(limit: Limit, evidence: Evidence) -> Round:
    measured = limit.measure(
        evidence, _one_threshold(evidence.group_count), share=1 - _ACCURACY_SHARE
    )
    (right,), std = evidence.count(
        lambda rows: ((rows.features > 0) != rows.labels,), (1,), share=_ACCURACY_SHARE
    )
    return Round(measured, right, jnp.asarray(std))


def _compiled(function: Callable, *arguments: PyTree) -> Callable:
    return jax.jit(function) if is_traceable(arguments) else function


def _fit_stage(stage: Stage, noise: NoiseSource, exact: Exact) -> Any:
    return stage.fit(NoisyEvidence(exact, noise.opened(), reads_rows=stage.reads_rows))


def _fit_before(
    stage: Stage, noise: NoiseSource, exact: Exact, numeric: Array
) -> tuple[Transform, Dataset]:
    rows = exact.dataset
    seen = replace(exact, dataset=replace(rows, features=rows.features[:, numeric]))
    fitted = _fit_stage(stage, noise, seen)
    return fitted, transformed(rows, fitted, numeric, exact.group_count, alone=not stage.reads_rows)


@jax.jit
def _train(key: PRNGKeyArray, descent: Descent, rows: Dataset) -> PyTree:
    start_key, key = jax.random.split(key)
    return _descend(key, descent, rows, _started(start_key, descent), rounds=1).params


@jax.jit
def _train_blind(key: PRNGKeyArray, job: Job) -> tuple[PyTree, Rule]:
    """Trains in rounds. After each, a noisy count of decisions moves the groups' multipliers."""
    limit, named = job.stages.limit, job.rows.groups < job.group_count

    def averaged(measured: Measured) -> Measured:
        return replace(measured, noise=measured.noise / _AVERAGED_ROUNDS**0.5)

    def run_round(carry: tuple[Checkpoint, Multipliers], given: tuple) -> tuple[tuple, tuple]:
        (reached, multipliers), (key, noise) = carry, given
        weighted = multipliers.applied(limit, job.rows)
        weighted = replace(
            weighted,
            labels=jnp.where(named, weighted.labels, job.rows.labels),
            weights=jnp.where(named, weighted.weights, job.rows.weights),
        )
        reached = _descend(key, job.descent, weighted, reached, ROUNDS)
        params = reached.params
        found = count_round(limit, NoisyEvidence(_scored(job, params), noise.opened()))
        return (reached, multipliers.updated(limit, averaged(found.measured))), (params, found)

    keys = jax.random.split(key, ROUNDS + 1)
    start = _started(keys[-1], job.descent), Multipliers.start(limit, job.group_count)
    rounds = keys[:-1], job.limit_noise
    _, (models, history) = jax.lax.scan(run_round, start, rounds)
    best, feasible = fairness.best_round(
        limit, history.measured, history.right, history.right_std[0]
    )
    params, measured = jax.tree.map(lambda leaf: leaf[best], (models, history.measured))
    _, supported = limit.aim(averaged(measured))
    return params, replace(_one_threshold(job.group_count), supported=supported, feasible=feasible)


def _optimizer(descent: Descent) -> optax.GradientTransformation:
    if descent.optimizer is not None:
        return optax.chain(descent.optimizer, optax.scale(descent.learning_rate))
    steps = descent.mechanism.steps
    return descent.trainable.optimizer(lambda step: descent.learning_rate * (1 - step / steps))


def _started(key: PRNGKeyArray, descent: Descent) -> Checkpoint:
    params = descent.trainable.start(key)
    return Checkpoint(params, _optimizer(descent).init(params))


def _descend(
    key: PRNGKeyArray, descent: Descent, rows: Dataset, start: Checkpoint, rounds: int
) -> Checkpoint:
    """Runs one of `rounds` equal parts of the DP-SGD."""
    reached = dp_sgd(
        key,
        descent.trainable.module(),
        start.params,
        rows.features,
        rows.labels,
        optimizer=_optimizer(descent),
        mechanism=replace(descent.mechanism, steps=descent.mechanism.steps // rounds),
        max_grad_norm=descent.max_grad_norm,
        microbatch_size=descent.microbatch_size,
        weights=rows.weights if jnp.ndim(rows.weights) else None,  # type: ignore[arg-type]
        members=descent.members,
        count=descent.people,
        batch_size=descent.batch_size,
        optimizer_state=start.optimizer,
    )
    return Checkpoint(*reached)


def _scored(job: Job, params: PyTree) -> Exact:
    logits = _logits(job.descent.trainable, params, job.rows.features)
    return Exact(replace(job.rows, features=logits), job.group_count, counted=job.counted)


@jax.jit
def _logits(trainable: Trainable, params: PyTree, places: Array) -> Array:
    return trainable.logits(params, places)


def _one_threshold(group_count: int) -> Thresholds:
    return Thresholds(jnp.zeros(group_count), jnp.ones(group_count, bool))
