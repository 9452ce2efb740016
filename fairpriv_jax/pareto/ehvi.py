"""Expected hypervolume improvement in closed form, evaluated in logarithms."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int
from numpy.typing import ArrayLike

from fairpriv_jax.core import pytree
from fairpriv_jax.pareto.front import improvement_boxes

_FAR = -10.0  # past this, the direct formula cancels and then underflows
_NOTHING = -1e30  # the logarithm of 0, without its NaN gradients


@pytree
class Boxes:
    """The region where an outcome would improve the front.

    Boxes share most of their corners' coordinates, so those are listed once, as `levels`. Level 0
    stands for −∞, and a box that ends there is padding.
    """

    levels: Float[Array, "m levels"]
    lower: Int[Array, "m boxes"]
    upper: Int[Array, "m boxes"]


def padded_boxes(scenarios: ArrayLike, reference: ArrayLike, *, capacity: int = 1) -> Boxes:
    """The stacked boxes of several sets of outcomes.

    Sizes are padded to suit a front of `capacity` points, or else to a power of two.
    """
    corners = [np.stack(improvement_boxes(s, reference)) for s in np.asarray(scenarios)]
    m = corners[0].shape[2]
    distinct = [[np.unique(c[..., j], return_inverse=True) for j in range(m)] for c in corners]
    size = max(capacity, 2 ** (max(len(own) for d in distinct for own, _ in d) - 1).bit_length())
    slots = (1, 2, 8)[m - 2] * size
    slots *= 2 ** ((max(c.shape[1] for c in corners) - 1) // slots).bit_length()
    levels = np.zeros((len(corners), m, size))
    indices = np.zeros((2, len(corners), m, slots), np.int32)
    for s, j in np.ndindex(len(corners), m):
        own, places = distinct[s][j]
        levels[s, j] = own[np.arange(size).clip(1, len(own) - 1)]
        indices[:, s, j, : places.shape[1]] = places
    return Boxes(levels, *indices)  # type: ignore[arg-type]


def log_ehvi(mean: Float[Array, "*n m"], std: Float[Array, "*n m"], boxes: Boxes) -> Array:
    """For points whose outcomes are independent Gaussians. Its gradient is always finite.

    Within a box the improvement is a product over objectives, and so is its expectation.
    """
    total, share = jnp.zeros(()), jnp.ones(())
    # The points go last, so that picking a box's corners copies whole rows.
    for j, (levels, lower, upper) in enumerate(
        zip(boxes.levels, boxes.lower, boxes.upper, strict=True)
    ):
        z = jnp.subtract.outer(levels, mean[..., j]) / std[..., j]
        below = (jnp.log(std[..., j]) + _log_expected_shortfall(z)).at[0].set(_NOTHING)
        total += below[upper]
        share *= 1 - jnp.exp(jnp.minimum(below[lower] - below[upper], -1e-12))
    peak = jax.lax.stop_gradient(jnp.max(total, axis=0))
    return peak + jnp.log(jnp.sum(share * jnp.exp(total - peak), axis=0))


def _log_expected_shortfall(z: Array) -> Array:
    """log E[max(z − Z, 0)] for a standard normal Z."""
    near, far = jnp.maximum(z, _FAR), jnp.minimum(z, _FAR)
    direct, series = norm.pdf(near) + near * ndtr(near), (1 - 3 / far**2 + 15 / far**4) / far**2
    return jnp.log(jnp.where(z > _FAR, direct, series)) + jnp.where(z > _FAR, 0, norm.logpdf(far))
