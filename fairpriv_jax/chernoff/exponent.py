"""The optimisation over u that defines Chernoff information."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def best_exponent(log_coefficient: Callable[[Array], Array]) -> Array:
    """The u in (0, 1) that minimises a convex log ∫ p0^(1−u) p1^u.

    No gradient flows through u, and by the envelope theorem the minimum needs none.
    """

    def halve(step: Array, u: Array) -> Array:
        return u - jnp.sign(jax.grad(log_coefficient)(u)) * 0.5 ** (step + 2)

    return jax.lax.stop_gradient(jax.lax.fori_loop(0, 14, halve, jnp.asarray(0.5)))
