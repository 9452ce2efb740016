"""From raw rows to a model, under one budget."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.core import compiled_if_possible
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline.encode import as_dataset
from fairpriv_jax.pipeline.features import choose_basis, count_places
from fairpriv_jax.pipeline.fit import Structure, fit_classifier
from fairpriv_jax.pipeline.model import Model
from fairpriv_jax.pipeline.plan import Plan, Settings, make_plan, survey_cost
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.rows import Column, Layout, Rows
from fairpriv_jax.pipeline.statement import make_statement
from fairpriv_jax.pipeline.survey import survey
from fairpriv_jax.scorecard import Basis


def train_model(
    key: PRNGKeyArray,
    layout: Layout,
    rows: Rows,
    settings: Settings,
    recipe: Recipe,
    *,
    delta: float,
    seeded: bool,
) -> Model:
    """Guarantee: with a secret `key`, the whole model is (`settings.epsilon`, `delta`)-private.

    A stage that `reads_rows` voids this, and the model's statement then says so.
    """
    cost = survey_cost(layout.columns, epsilon=settings.epsilon, delta=delta, rows=len(rows))
    plan, epsilon = make_plan(
        settings, recipe, survey=cost, delta=delta, rows=len(rows), columns=len(layout.columns)
    )
    survey_key, basis_key, fit_key = jax.random.split(key, 3)
    columns = survey(survey_key, layout.columns, rows.values, cost)
    layout, dataset = replace(layout, columns=columns), as_dataset(columns, rows)
    counts = count_places(columns, np.asarray(dataset.features))
    basis = planned_basis(basis_key, columns, counts, settings, plan, rows=len(rows))
    fit = fit_classifier if recipe.reads_rows else compiled_if_possible(fit_classifier, recipe)
    classifier = fit(fit_key, plan, recipe, basis, Structure.of(layout), dataset)
    require(
        not (recipe.group_blind and classifier.transforms),
        "A group-blind model cannot have a stage that changes features, as that needs the group.",
    )
    statement = make_statement(
        epsilon=epsilon, delta=delta, plan=plan, recipe=recipe, survey=cost, seeded=seeded
    )
    return Model(layout, jax.device_get(classifier), statement, recipe.group_blind)


def planned_basis(
    key: PRNGKeyArray,
    columns: Sequence[Column],
    counts: Sequence[np.ndarray],
    settings: Settings,
    plan: Plan,
    *,
    rows: int,
) -> Basis:
    return choose_basis(
        key,
        columns,
        counts,
        mechanism=plan.features,
        rows=rows,
        signal=float(plan.signal),
        intervals=settings.intervals,
    )
