"""From a table to a model, under one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import is_traceable
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Evidence, Stage
from fairpriv_jax.model import Categorical, Coded, Column, Layout, Model, Numeric, Values
from fairpriv_jax.model.encoding import encode, knots_between, stage_columns
from fairpriv_jax.model.risk import Calibration
from fairpriv_jax.padding import capacity, column_capacity, padded, row_capacity
from fairpriv_jax.pipeline.blind import ROUNDS, RoundNoise
from fairpriv_jax.pipeline.bounds import MOST_CATEGORIES, survey
from fairpriv_jax.pipeline.budget import Allowances, Budget, Stages, allot, row_weight
from fairpriv_jax.pipeline.calibration import Sample, calibration_curve
from fairpriv_jax.pipeline.descent import Descent
from fairpriv_jax.pipeline.evidence import LiveNoise, NoiseSource, Tape, rehearse
from fairpriv_jax.pipeline.facts import find_layout, known_groups, narrowed
from fairpriv_jax.pipeline.fit import Fitted, Job, fit_job, stage_knots
from fairpriv_jax.pipeline.fitted import as_decider, as_movers
from fairpriv_jax.pipeline.learners.protocol import Learner, Settings
from fairpriv_jax.pipeline.learners.scorecard import Scorecard
from fairpriv_jax.pipeline.ledger import Allowance, Ledger
from fairpriv_jax.pipeline.people import Kept, count_people, keep_rows
from fairpriv_jax.pipeline.rows import PrivateTable
from fairpriv_jax.pipeline.scales import noisy_shares, rare_ties
from fairpriv_jax.pipeline.structure import Structure, with_relations
from fairpriv_jax.pipeline.terms import make_statement

_MICROBATCH_ROWS = 64, 1024
_DIVERGED = 1e12  # a weight's size


@dataclass(frozen=True)
class Plan:
    """All that the user chose. `settings` replace some of the learner's defaults."""

    budget: Budget
    stages: Stages
    learner: Learner = field(default_factory=Scorecard)
    settings: Mapping[str, Any] = field(default_factory=dict)
    optimizer: optax.GradientTransformation | None = None
    learning_rate: float | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)  # 1 or −1, by column


class Room(NamedTuple):
    """What the trials of a search share, so that they have one shape: no trial finds these anew."""

    layout: Layout
    columns: Sequence[Column]  # each as large as any survey can make it


class Record(NamedTuple):
    """What the model's owner may know about its training, beyond the model. It is not private."""

    rows: int
    settings: Settings
    supported: dict[str, bool]  # for each group that the limit was held on
    feasible: bool
    shortfall: np.ndarray | None  # as in `fairness.Thresholds`


class Prepared(NamedTuple):
    job: Job
    layout: Layout
    settings: Settings
    ledger: Ledger
    rows: int  # how many train, which is not private
    counted: slice | np.ndarray  # a row of the job's for each person
    calibration: Allowance


def train_model(
    key: PRNGKeyArray,
    table: PrivateTable,
    rows: np.ndarray,
    plan: Plan,
    *,
    seeded: bool,
    voided: Mapping[str, str] | None = None,
) -> tuple[Model, Record]:
    """Guarantee: with a secret `key`, the model meets the plan's budget for the table's `rows`.

    A stage that `reads_rows` voids this, as does each step named in `voided`, with its reason.
    The model's statement then has no ε.
    """
    ready, stages = prepare(key, table, rows, plan), plan.stages
    fitted = jax.device_get(fit_job(key, ready.job))
    require(
        all((abs(leaf) < _DIVERGED).all() for leaf in jax.tree.leaves(fitted.weights)),
        "Training diverged. Lower the learning rate.",
    )
    layout = ready.layout
    named = 0 if stages.group_blind else len(layout.group_names)
    movers = [
        mover
        for stage, transform in zip(stages.before, fitted.transforms, strict=True)
        for mover in as_movers(transform, named, alone=not stage.reads_rows)
        if stage_columns(layout.columns)
    ]
    require(
        not (stages.group_blind and movers),
        "A stage before a group-blind model must return Weights; any other might use the group.",
    )
    model = Model(
        make_statement(ready.ledger, table.declared, stages, seeded=seeded, voided=voided or {}),
        replace(layout, group_names=layout.group_names[:named]),
        stages.group_blind,
        tuple(movers),
        ready.job.descent.trainable.scorer(fitted.weights, layout.columns),
        as_decider(fitted.rule, named),
        _calibration(ready, fitted, named, row_weight(table.declared)),
    )
    supported = getattr(fitted.rule, "supported", [True] * len(layout.group_names))
    by_name = dict(zip(layout.group_names, map(bool, supported), strict=False))
    feasible, shortfall = (
        getattr(fitted.rule, "feasible", 1),
        getattr(fitted.rule, "shortfall", None),
    )
    return model, Record(ready.rows, ready.settings, by_name, bool(feasible), shortfall)


def _calibration(ready: Prepared, fitted: Fitted, named: int, most: int) -> Calibration:
    rows, stages, counted = ready.job.rows, ready.job.stages, ready.counted
    offsets = np.resize(ready.job.descent.trainable.group_offsets(fitted.weights), named + 1)
    logits = np.asarray(fitted.logits)[counted] + offsets[np.minimum(rows.groups[counted], named)]
    pinned = stages.group_blind and not stages.limit.has_operating_point
    labels, people = np.asarray(rows.labels)[counted], ready.ledger.people
    members = ready.job.descent.members
    sizes = np.ones(len(labels), int) if members is None else np.sum(members[: len(labels)] >= 0, 1)
    sample = Sample(logits, labels, np.minimum(sizes, most), most)
    curve = calibration_curve(ready.calibration, sample, people, pinned=pinned)
    return Calibration(offsets, *np.array(curve, np.float32))


def prepare(
    key: PRNGKeyArray, table: PrivateTable, rows: np.ndarray, plan: Plan, room: Room | None = None
) -> Prepared:
    """The part that runs on the host: every release before training, and the noise for the rest."""
    stages, learner = plan.stages, plan.learner
    ledger, allowances, kept = _opened(key, table, rows, plan)
    people, counted = len(kept.rows if kept.members is None else kept.members), kept.counted
    layout = room.layout if room else find_layout(allowances, table, kept.rows[counted])
    layout = narrowed(allowances, table, kept.rows[counted], layout, plan.monotone)
    if stages.reads_rows:  # no ε holds, and such a stage refers to groups by their index
        layout = replace(layout, group_names=table.declared.group_names or table.layout.group_names)
    values = table.values(layout.columns, kept.rows)
    counted_values = {name: column[counted] for name, column in values.items()}
    columns = survey(allowances.survey, layout.columns, counted_values, ledger.people)
    layout = replace(layout, columns=columns)
    largest = room.columns if room else columns
    dataset = as_dataset(table, kept.rows, layout, largest, values)

    defaults = learner.settings(ledger.people)
    settings = replace(defaults, **plan.settings)
    sample = jax.tree.map(lambda own: own[counted] if np.ndim(own) else own, dataset)
    found = _structure(plan, allowances, ledger, layout, largest, sample, settings.intervals)

    sample_rate = min(settings.batch_size / ledger.people, 1.0)
    rounds = ROUNDS if stages.group_blind else 1
    steps = rounds * max(round(settings.epochs / sample_rate / rounds), 1)
    batch_size = min(settings.batch_size, ledger.people)
    settings = replace(settings, batch_size=batch_size, epochs=steps * sample_rate)  # as they run
    signal = found.signal * found.balance**0.75
    learning_rate = plan.learning_rate or learner.learning_rate(settings, steps, signal)
    members = None if kept.members is None else padded(kept.members, row_capacity(people), -1)
    usual_rate = 1 / 20 if room else sample_rate
    descent = Descent(
        learner.set_up(found),
        ledger.spend_the_rest("Training", sample_rate, steps),
        float(batch_size),
        float(settings.max_grad_norm),
        settings.pace * (1.0 if plan.optimizer else learning_rate),
        people,
        members,
        plan.optimizer,
        _microbatch_size(usual_rate * row_capacity(people), members),
    )
    return Prepared(
        _job(stages, descent, dataset, counted, layout, largest, allowances),
        layout,
        settings,
        ledger,
        len(kept.rows),
        counted,
        allowances.calibration,
    )


def find_room(key: PRNGKeyArray, table: PrivateTable, rows: np.ndarray, plan: Plan) -> Room:
    """For a search. The sizes read the rows without noise."""
    _, allowances, kept = _opened(key, table, rows, plan)
    layout = find_layout(allowances, table, kept.rows[kept.counted])
    layout = narrowed(allowances, table, kept.rows[kept.counted], layout, plan.monotone)

    def largest(column: Column) -> Column:
        if isinstance(column, Numeric):
            return replace(column, knots=knots_between(0, 1))
        found = table.values([column], rows[:0])[column.name].names
        return replace(column, categories=column.categories or found[:MOST_CATEGORIES])

    return Room(layout, list(map(largest, layout.columns)))


def _opened(
    key: PRNGKeyArray, table: PrivateTable, rows: np.ndarray, plan: Plan
) -> tuple[Ledger, Allowances, Kept]:
    people, budget = table.rows.people, plan.budget
    ledger = Ledger(key, count_people(people, rows), budget.epsilon, budget.delta)
    kept = keep_rows(ledger.stream, people, rows, table.declared.max_rows)
    allowances = allot(ledger, table.declared, plan.stages, is_additive=plan.learner.is_additive)
    return ledger, allowances, kept


def _structure(
    plan: Plan,
    allowances: Allowances,
    ledger: Ledger,
    layout: Layout,
    room: Sequence[Column],
    sample: Dataset,
    intervals: int,
) -> Structure:
    """`sample` has a row for each person."""
    columns, places, people = layout.columns, np.asarray(sample.features), ledger.people
    counted = list(zip(columns, places.T, strict=False))
    uses_group = plan.learner.is_additive and layout.group_names and not plan.stages.group_blind
    if uses_group:
        counted.append((Categorical("", layout.group_names), sample.groups))
    shares = noisy_shares(allowances.scales, counted, people, intervals)
    numeric = {i: shares[i] for i, column in enumerate(columns) if isinstance(column, Numeric)}
    found = Structure(
        columns,
        shares[: len(columns)],
        people / ledger.noise_multiplier,
        room,
        shares[-1] if uses_group else None,
        {i: plan.monotone[columns[i].name] for i in numeric if columns[i].name in plan.monotone},
    )
    found = replace(found, ties=rare_ties(allowances.scales, numeric, places, people))
    if allowances.relations is None:
        return found
    return with_relations(allowances.relations, found, places, np.asarray(sample.labels), people)


def as_dataset(
    table: PrivateTable,
    rows: np.ndarray,
    layout: Layout,
    largest: Sequence[Column],
    values: Values | None = None,
) -> Dataset:
    """The rows' places, padded. With no group named, stages see everyone as one group."""
    length, named = row_capacity(len(rows)), len(layout.group_names)
    places = np.full((length, column_capacity(len(largest))), np.nan, np.float32)
    encode(layout.columns, values or table.values(layout.columns, rows), places)
    groups = known_groups(Coded(table.rows.groups[rows], table.layout.group_names))
    return Dataset(
        places,  # type: ignore[arg-type]
        padded(table.rows.labels[rows].astype(np.int32), length, 0),
        padded(groups.recoded(layout.group_names, other=named), length, max(named, 1)),
    )


def _job(
    stages: Stages,
    descent: Descent,
    rows: Dataset,
    counted: slice | np.ndarray,
    layout: Layout,
    largest: Sequence[Column],
    allowances: Allowances,
) -> Job:
    group_count = max(len(layout.group_names), 1)
    is_counted = np.zeros(len(rows.labels), bool)
    is_counted[counted] = rows.groups[counted] < group_count
    numeric = np.zeros(0, np.int32)
    if stages.before:  # a trial whose survey lost a column has a padding one in its place
        room = sum(isinstance(column, Numeric) for column in largest)
        found = np.array(stage_columns(layout.columns), np.int32)
        numeric = padded(found, room, rows.features.shape[1] - 1)

    def noise_for(stage: Stage, allowance: Allowance, knots: Any = None) -> NoiseSource:
        if stage.reads_rows or not is_traceable(stage):
            return LiveNoise(allowance)
        return Tape.drawn(allowance, rehearse(_fit_stage, stage, group_count, knots))

    before = zip(stages.before, allowances.before, strict=True)
    before_noise = tuple(noise_for(*pair, stage_knots(len(numeric))) for pair in before)
    limit_noise: NoiseSource | RoundNoise
    if stages.after is None:
        limit_noise = RoundNoise.drawn(allowances.limit, stages.limit, group_count)
    else:
        limit_noise = noise_for(stages.after, allowances.limit)
    return Job(stages, descent, rows, is_counted, numeric, before_noise, limit_noise, group_count)  # type: ignore[arg-type]


def _fit_stage(stage: Stage, evidence: Evidence) -> Any:
    return stage.fit(evidence)


def _microbatch_size(batch_size: float, members: np.ndarray | None) -> int:
    """In people. It holds a whole batch, if that fits the cache."""
    least, most = _MICROBATCH_ROWS
    each = 1 if members is None else members.shape[1]
    return max(min(capacity(int(batch_size) + 1, least), most // each), 1)
