"""Multi-objective Bayesian search, with Gaussian processes and hypervolume improvement."""

from fairpriv_jax.pareto.front import hypervolume, is_non_dominated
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
from fairpriv_jax.pareto.surrogate import Warp

# Names that are imported above and not listed here are for the other layers.
__all__ = [
    "Dimension",
    "Search",
    "Warp",
    "ask",
    "hypervolume",
    "is_non_dominated",
    "minimize",
    "start",
    "tell",
]
