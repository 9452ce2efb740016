"""A monotone map of each column that makes both samples as nearly Gaussian as it can.

One invertible map applied to both samples leaves their density ratio unchanged.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float
from scipy import special

from fairpriv_jax.core import Scalar, pytree

_SCORES = np.linspace(-2.8, 2.8, 41, dtype=np.float32)  # the knots' normal scores
_LEVELS = special.ndtr(_SCORES)
_PROBES = np.linspace(-2, 2, 9, dtype=np.float32)  # normal scores at which a sample is summarised
_MARGIN = 0.01  # log likelihood a row by which a curve must beat a straight line


@pytree
class ColumnWarp:
    """Takes `knots` to `values`, and is logarithmic beyond them. Other columns pass unchanged."""

    knots: Float[Array, "d k"]
    values: Float[Array, "d k"]
    curved: Float[Array, " d"]

    def __call__(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        return jnp.where(
            self.curved, jax.vmap(_bend, (-1, 0, 0), -1)(x, self.knots, self.values), x
        )


def fit_warp(samples: Float[Array, "2 n d"], *, distinct_rows: Scalar) -> ColumnWarp:
    """`samples` are equally many draws of each distribution, from `distinct_rows` rows in all."""
    margin = _MARGIN + len(_SCORES) / distinct_rows
    return jax.vmap(_fit_column, (-1, None))(samples, margin)


def _bend(x: Array, knots: Array, values: Array) -> Array:
    # A sum of ramps, which runs faster than a search through the knots.
    widths = jnp.maximum(jnp.diff(knots), 1e-30)
    inside = values[0] + (
        jnp.clip((x[..., None] - knots[:-1]) / widths, 0, 1) * jnp.diff(values)
    ).sum(-1)
    beyond = x - jnp.clip(x, knots[0], knots[-1])
    reach = jnp.where(beyond < 0, knots[4] - knots[0], knots[-1] - knots[-5])
    return inside + 0.5 * jnp.arcsinh(beyond / (reach + 1e-3 * (knots[-1] - knots[0]) + 1e-30))


def _fit_column(column: Float[Array, "2 n"], margin: Scalar) -> ColumnWarp:
    knots = jnp.quantile(column, _LEVELS)
    probes = jnp.quantile(column, special.ndtr(_PROBES), axis=1).T
    grid = jnp.linspace(-6, 6, 121)

    def refit(_: Array, values: Array) -> Array:
        """Moves the knots to the same quantiles of a mixture of two fitted Gaussians."""
        bent = _bend(probes, knots, values)
        means, stds = bent.mean(1), bent.std(1) / _PROBES.std() + 1e-3
        scale = jnp.sqrt(jnp.mean(stds**2) + means.var())
        mixture = ndtr((grid[:, None] * scale + means.mean() - means) / stds).mean(1)
        return jnp.interp(_LEVELS, mixture, grid)

    values = jax.lax.fori_loop(0, 6, refit, jnp.asarray(_SCORES))
    log_slopes = jnp.log(jnp.diff(values) + 1e-9) - jnp.log(jnp.diff(knots) + 1e-30)
    narrowing = jnp.log(column.std(1) + 1e-30) - jnp.log(_bend(column, knots, values).std(1) + 1e-9)
    gain = jnp.average(log_slopes, weights=np.diff(_LEVELS)) + narrowing.mean()
    return ColumnWarp(knots, values, (gain > margin) & (knots[-1] > knots[0]))
