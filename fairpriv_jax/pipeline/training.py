"""From raw rows to a model, under one budget."""

from dataclasses import dataclass, replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import compiled_if_possible
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline.classifier import Structure, as_dataset
from fairpriv_jax.pipeline.features import choose_basis, count_places
from fairpriv_jax.pipeline.fit import fit_classifier
from fairpriv_jax.pipeline.model import Model
from fairpriv_jax.pipeline.plan import Plan, Settings, make_plan, survey_cost
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.rows import Layout, Rows
from fairpriv_jax.pipeline.statement import make_statement
from fairpriv_jax.pipeline.surveying import SurveyCost, survey
from fairpriv_jax.scorecard import Basis


@dataclass(frozen=True)
class Prepared:
    layout: Layout
    rows: Dataset
    basis: Basis
    plan: Plan
    survey: SurveyCost
    epsilon: float  # of the whole plan


def train_model(
    key: PRNGKeyArray,
    layout: Layout,
    rows: Rows,
    settings: Settings,
    recipe: Recipe,
    *,
    delta: float,
    seeded: bool,
    caveat: str | None = None,
) -> Model:
    """Guarantee: with a secret `key`, the whole model is (`settings.epsilon`, `delta`)-private.

    A stage that `reads_rows` voids this, and the model's statement then says so. `caveat` is
    for the statement, when the rows had a part in choosing the settings.
    """
    preparing_key, fit_key = jax.random.split(key)
    ready = prepare(preparing_key, layout, rows, settings, recipe, delta=delta)
    fit = fit_classifier if recipe.reads_rows else compiled_if_possible(fit_classifier, recipe)
    classifier = fit(
        fit_key, ready.plan, recipe, ready.basis, Structure.of(ready.layout), ready.rows
    )
    require(
        not (recipe.group_blind and classifier.transforms),
        "A stage before a group-blind model must return Weights; any other might use the group.",
    )
    statement = make_statement(
        epsilon=ready.epsilon,
        delta=delta,
        plan=ready.plan,
        recipe=recipe,
        survey=ready.survey,
        seeded=seeded,
        caveat=caveat,
    )
    return Model(ready.layout, jax.device_get(classifier), statement, recipe.group_blind)


def prepare(
    key: PRNGKeyArray,
    layout: Layout,
    rows: Rows,
    settings: Settings,
    recipe: Recipe,
    *,
    delta: float,
) -> Prepared:
    """The part that runs on the host: divides the budget, surveys, encodes and scales."""
    cost = survey_cost(layout.columns, epsilon=settings.epsilon, delta=delta, rows=len(rows))
    plan, epsilon = make_plan(
        settings, recipe, survey=cost, delta=delta, rows=len(rows), columns=len(layout.columns)
    )
    survey_key, basis_key = jax.random.split(key)
    columns = survey(survey_key, layout.columns, rows.values, cost)
    dataset = as_dataset(columns, rows)
    basis = choose_basis(
        basis_key,
        columns,
        count_places(columns, np.asarray(dataset.features)),
        mechanism=plan.features,
        rows=len(rows),
        signal=float(plan.signal),
        intervals=settings.intervals,
    )
    return Prepared(replace(layout, columns=columns), dataset, basis, plan, cost, epsilon)
