"""Diagnose, map and train private and fair classifiers.

Names load on first use, so that the command line starts without importing JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairpriv_jax.errors import InputError

if TYPE_CHECKING:
    from fairpriv_jax import chernoff, data, fairness, networks, pareto, pipeline, privacy, ratio
    from fairpriv_jax.chernoff import chernoff_information
    from fairpriv_jax.workflows.choice import choose
    from fairpriv_jax.workflows.classifier import FairPrivateClassifier
    from fairpriv_jax.workflows.diagnosis import diagnose
    from fairpriv_jax.workflows.release import train
    from fairpriv_jax.workflows.scoring import predict
    from fairpriv_jax.workflows.search import search
    from fairpriv_jax.workflows.whole import study

__version__ = "0.1.0"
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
    "train",
]

_HOMES = {
    "FairPrivateClassifier": "workflows.classifier",
    "chernoff_information": "chernoff",
    "choose": "workflows.choice",
    "diagnose": "workflows.diagnosis",
    "predict": "workflows.scoring",
    "search": "workflows.search",
    "study": "workflows.whole",
    "train": "workflows.release",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
