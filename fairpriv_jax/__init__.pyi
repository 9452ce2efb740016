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
from .sweeps.table import sweep
from .workflows.choice import choose
from .workflows.classifier import FairPrivateClassifier
from .workflows.diagnosis import diagnose
from .workflows.release import train
from .workflows.scoring import predict
from .workflows.search import search
from .workflows.whole import study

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
