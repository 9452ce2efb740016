"""From raw rows to a private and fair model: survey, encode, train, threshold."""

from fairpriv_jax.pipeline.canaries import audit
from fairpriv_jax.pipeline.encode import as_dataset, encode, is_blind, knots_between
from fairpriv_jax.pipeline.features import count_places, padded_basis
from fairpriv_jax.pipeline.fit import Classifier, Structure, fit_classifier, run_trial
from fairpriv_jax.pipeline.model import Model
from fairpriv_jax.pipeline.paper import (
    PaperNetwork,
    PaperSettings,
    min_max_scaled,
    paper_mechanism,
    run_paper_trial,
)
from fairpriv_jax.pipeline.plan import (
    Budget,
    Plan,
    Settings,
    default_settings,
    make_budget,
    make_plan,
    survey_cost,
)
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.rows import (
    Categorical,
    Coded,
    Column,
    LabelValue,
    Layout,
    Numeric,
    Rows,
    Values,
)
from fairpriv_jax.pipeline.statement import Statement
from fairpriv_jax.pipeline.survey import MOST_CATEGORIES, SurveyCost, survey
from fairpriv_jax.pipeline.training import prepare, train_model

__all__ = [
    "MOST_CATEGORIES",
    "Budget",
    "Categorical",
    "Classifier",
    "Coded",
    "Column",
    "LabelValue",
    "Layout",
    "Model",
    "Numeric",
    "PaperNetwork",
    "PaperSettings",
    "Plan",
    "Recipe",
    "Rows",
    "Settings",
    "Statement",
    "Structure",
    "SurveyCost",
    "Values",
    "as_dataset",
    "audit",
    "count_places",
    "default_settings",
    "encode",
    "fit_classifier",
    "is_blind",
    "knots_between",
    "make_budget",
    "make_plan",
    "min_max_scaled",
    "padded_basis",
    "paper_mechanism",
    "prepare",
    "run_paper_trial",
    "run_trial",
    "survey",
    "survey_cost",
    "train_model",
]
