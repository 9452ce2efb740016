"""The compiled part of the pipeline: stages before training, DP-SGD, and the stage after it."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, is_traceable, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness import (
    Exact,
    Rule,
    Stage,
    Transform,
)
from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.pipeline.blind import RoundNoise, train_blind
from fairpriv_jax.pipeline.budget import Stages
from fairpriv_jax.pipeline.descent import Descent, trained
from fairpriv_jax.pipeline.evidence import NoiseSource, NoisyEvidence
from fairpriv_jax.pipeline.fitted import decided, transformed
from fairpriv_jax.pipeline.learners.protocol import Trainable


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
    limit_noise: NoiseSource | RoundNoise
    group_count: int = field(metadata=STATIC)


class Fitted(NamedTuple):
    transforms: tuple[Transform, ...]
    weights: PyTree
    rule: Rule
    logits: Float[Array, " rows"]  # of the training rows, which are not private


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
        seen = Exact(job.rows, job.group_count, counted=job.counted)
        weights, rule = train_blind(key, job.descent, stages.limit, seen, job.limit_noise)
        return Fitted(tuple(transforms), weights, rule, _scored(job, weights).dataset.features)
    weights, given = trained(key, job.descent, job.rows), (stages.after, job.limit_noise)
    scored = _scored(job, weights)
    rule = _compiled(_fit_stage, *given)(*given, scored)
    return Fitted(tuple(transforms), weights, rule, scored.dataset.features)


def run_trial(key: PRNGKeyArray, run: tuple[Job, Sequence[Dataset]]) -> list[Bool[Array, " rows"]]:
    """Trains the run's job, and decides each of its held-out sets."""
    job, held_out = run
    fitted, decisions = fit_job(key, job), []
    for rows in held_out:
        for transform in fitted.transforms:
            rows = transformed(rows, transform, job.numeric, job.group_count, alone=True)
        logits = job.descent.trainable.logits(fitted.weights, rows.features)
        decisions.append(decided(fitted.rule, logits, rows.groups, job.group_count))
    return decisions


def stage_knots(columns: int) -> Float[Array, "columns knots"]:
    return np.tile(np.arange(INTERVALS + 1, dtype=np.float32), (columns, 1))  # type: ignore[return-value]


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


def _scored(job: Job, params: PyTree) -> Exact:
    logits = _logits(job.descent.trainable, params, job.rows.features)
    return Exact(replace(job.rows, features=logits), job.group_count, counted=job.counted)


@jax.jit
def _logits(trainable: Trainable, params: PyTree, places: Array) -> Array:
    return trainable.logits(params, places)
