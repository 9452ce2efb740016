from . import (
    chernoff,
    data,
    fairness,
    networks,
    pareto,
    pipeline,
    privacy,
    ratio,
    sweeps,
)
from .chernoff import chernoff_information
from .errors import InputError
from .sweeps.grid import sweep
from .workflows.choose import choose
from .workflows.diagnose import diagnose
from .workflows.estimator import FairPrivateClassifier
from .workflows.predict import predict
from .workflows.search.command import search
from .workflows.study import study
from .workflows.train import train

__version__: str
__all__ = [
    "FairPrivateClassifier",
    "InputError",
    "chernoff",
    "chernoff_information",
    "choose",
    "data",
    "diagnose",
    "fairness",
    "networks",
    "pareto",
    "pipeline",
    "predict",
    "privacy",
    "ratio",
    "search",
    "study",
    "sweep",
    "sweeps",
    "train",
]
