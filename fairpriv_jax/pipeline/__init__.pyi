from .canaries import audit
from .classifier import Classifier, Structure, as_dataset
from .encoding import encode, is_blind, knots_between
from .features import count_places, padded_basis
from .fit import fit_classifier, run_trial
from .model import Model
from .paper import (
    PaperNetwork,
    PaperSettings,
    min_max_scaled,
    paper_mechanism,
    run_paper_trial,
)
from .plan import (
    Budget,
    Plan,
    Settings,
    default_settings,
    make_budget,
    make_plan,
    survey_cost,
)
from .presets import PRESETS, PaperModel, evaluate_paper_models
from .recipe import Recipe
from .released import Released, Statement
from .rows import (
    Categorical,
    Coded,
    Column,
    LabelValue,
    Layout,
    Numeric,
    Rows,
    Values,
)
from .surveying import MOST_CATEGORIES, SurveyCost, survey
from .training import prepare, train_model

__all__ = [
    "MOST_CATEGORIES",
    "PRESETS",
    "Budget",
    "Categorical",
    "Classifier",
    "Coded",
    "Column",
    "LabelValue",
    "Layout",
    "Model",
    "Numeric",
    "PaperModel",
    "PaperNetwork",
    "PaperSettings",
    "Plan",
    "Recipe",
    "Released",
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
    "evaluate_paper_models",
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
