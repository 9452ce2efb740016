"""A differentiable root finder for scalar functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array


def rising_root(function: Callable[[Array], Array], low: float, high: float) -> Array:
    """Where a rising function crosses 0, or the nearer end if it does not. NaN stays NaN."""

    def bisect(function: Callable[[Array], Array], middle: Array) -> Array:
        def halve(step: Array, x: Array) -> Array:
            return x - jnp.sign(function(x)) * (high - low) * 0.5 ** (step + 2)

        return jax.lax.fori_loop(0, jnp.finfo(middle.dtype).nmant + 4, halve, middle)

    middle = jnp.asarray((low + high) / 2, float)
    return jax.lax.custom_root(
        function, middle, bisect, lambda slope, y: y / slope(jnp.ones_like(y))
    )
