"""The product's jobs: a table in, tables and a report out."""

from fairpriv_jax.workflows.diagnosis import Diagnosis, diagnose
from fairpriv_jax.workflows.front import Front, search
from fairpriv_jax.workflows.release import Training, predict, train
from fairpriv_jax.workflows.whole import Study, study

__all__ = [
    "Diagnosis",
    "Front",
    "Study",
    "Training",
    "diagnose",
    "predict",
    "search",
    "study",
    "train",
]
