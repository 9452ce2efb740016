"""A monotone map of each column that tames heavy tails and skew.

One invertible map applied to both samples leaves their density ratio unchanged.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from fairpriv_jax.core import pytree

_CENTRES = (0.0, 0.02, 0.25, 0.5, 0.75, 0.98, 1.0)  # quantiles of the column
_WIDTHS = (0.003, 0.03, 0.1, 0.3, 1.0, 3.0)  # in mean absolute deviations
_LINEAR = 100.0  # a width at which the map is a straight line
_MARGIN = 0.01  # log likelihood a row by which a curve must beat the line


@pytree
class Warp:
    """asinh((x − centre) / width): linear near the centre, and logarithmic far from it."""

    centre: Float[Array, " d"]
    width: Float[Array, " d"]

    def __call__(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        return jnp.arcsinh((x - self.centre) / self.width)


def fit_warp(samples: Float[Array, "2 n d"]) -> Warp:
    """For each column, the map under which both samples are most nearly Gaussian."""
    return jax.lax.map(_fit_column, jnp.moveaxis(samples, -1, 0))


def _fit_column(column: Float[Array, "2 n"]) -> Warp:
    centres = jnp.quantile(column, jnp.array(_CENTRES))
    median = centres[_CENTRES.index(0.5)]
    spread = jnp.abs(column - median).mean()
    spread = jnp.where(spread > 0, spread, 1.0)
    centre, width = (g.ravel() for g in jnp.meshgrid(centres, spread * jnp.array(_WIDTHS)))
    candidates = Warp(jnp.append(median, centre), jnp.append(spread * _LINEAR, width))

    def log_likelihood(warp: Warp) -> Array:
        log_slope = -0.5 * jnp.log1p(((column - warp.centre) / warp.width) ** 2)
        variance = warp(column).var(1) + 1e-12
        return log_slope.mean() - jnp.log(warp.width) - 0.5 * jnp.log(variance).mean()

    best = jnp.argmax(jax.vmap(log_likelihood)(candidates).at[0].add(_MARGIN))
    return jax.tree.map(lambda leaf: leaf[best], candidates)
