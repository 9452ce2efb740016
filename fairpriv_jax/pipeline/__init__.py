"""From raw rows to a private and fair model: survey, encode, train, threshold."""

from fairpriv_jax.pipeline.encode import as_dataset, encode, even_knots, is_blind
from fairpriv_jax.pipeline.fit import Classifier, Structure, fit_classifier, run_trial
from fairpriv_jax.pipeline.model import Model, train_model
from fairpriv_jax.pipeline.plan import (
    Budget,
    Plan,
    Settings,
    SurveyCost,
    default_settings,
    make_budget,
    make_plan,
    survey_cost,
)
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
from fairpriv_jax.pipeline.survey import survey

__all__ = [
    "Budget",
    "Categorical",
    "Classifier",
    "Coded",
    "Column",
    "LabelValue",
    "Layout",
    "Model",
    "Numeric",
    "Plan",
    "Rows",
    "Settings",
    "Statement",
    "Structure",
    "SurveyCost",
    "Values",
    "as_dataset",
    "default_settings",
    "encode",
    "even_knots",
    "fit_classifier",
    "is_blind",
    "make_budget",
    "make_plan",
    "run_trial",
    "survey",
    "survey_cost",
    "train_model",
]
