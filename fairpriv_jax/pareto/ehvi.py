"""Expected hypervolume improvement in closed form, evaluated in logarithms."""

import jax.numpy as jnp
from jax.scipy.special import logsumexp, ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float

from fairpriv_jax.core import pytree

_FAR = -10.0  # past this, the direct formula cancels and then underflows
_UNBOUNDED = -1e9  # in deviations


@pytree
class Boxes:
    """The region where an outcome would improve the front. Lower corners may be −∞."""

    lower: Float[Array, "capacity m"]
    upper: Float[Array, "capacity m"]
    mask: Bool[Array, " capacity"]


def log_ehvi(mean: Float[Array, " m"], deviation: Float[Array, " m"], boxes: Boxes) -> Array:
    """For one point whose outcomes are independent Gaussians. Its gradient is always finite.

    Within a box the improvement is a product over objectives, and so is its expectation.
    """
    bounded = jnp.isfinite(boxes.lower)
    lower = jnp.where(bounded, (jnp.where(bounded, boxes.lower, 0) - mean) / deviation, _UNBOUNDED)
    below_lower = _log_expected_shortfall(lower)
    below_upper = _log_expected_shortfall((boxes.upper - mean) / deviation)
    share = -jnp.expm1(jnp.minimum(below_lower - below_upper, -1e-12))
    log_sides = jnp.log(deviation) + below_upper + jnp.log(jnp.where(bounded, share, 1.0))
    return logsumexp(log_sides.sum(1), where=boxes.mask)


def _log_expected_shortfall(z: Array) -> Array:
    """log E[max(z − Z, 0)] for a standard normal Z."""
    near, far = jnp.maximum(z, _FAR), jnp.minimum(z, _FAR)
    series = jnp.log((1 - 3 / far**2 + 15 / far**4) / far**2)
    return jnp.where(
        z > _FAR, jnp.log(norm.pdf(near) + near * ndtr(near)), norm.logpdf(far) + series
    )
