"""Multi-objective Bayesian search, with Gaussian processes and hypervolume improvement."""

from fairpriv_jax.pareto.front import hypervolume, improvement_boxes, is_non_dominated
from fairpriv_jax.pareto.search import Search, Strategy, ask, minimize, start, tell
from fairpriv_jax.pareto.space import Dimension

__all__ = [
    "Dimension",
    "Search",
    "Strategy",
    "ask",
    "hypervolume",
    "improvement_boxes",
    "is_non_dominated",
    "minimize",
    "start",
    "tell",
]
