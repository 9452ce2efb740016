"""Multi-objective Bayesian search, with Gaussian processes and hypervolume improvement."""

from fairpriv_jax.pareto.front import hypervolume, improvement_boxes, is_non_dominated
from fairpriv_jax.pareto.search import (
    MinimizeOptions,
    Search,
    ask,
    carry_on,
    minimize,
    start,
    tell,
)
from fairpriv_jax.pareto.space import Dimension
from fairpriv_jax.pareto.surrogate import Inference, Warp

__all__ = [
    "Dimension",
    "Inference",
    "MinimizeOptions",
    "Search",
    "Warp",
    "ask",
    "carry_on",
    "hypervolume",
    "improvement_boxes",
    "is_non_dominated",
    "minimize",
    "start",
    "tell",
]
