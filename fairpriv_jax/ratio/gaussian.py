"""A Gaussian fitted to each sample, in axes along which both are independent."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.core import pytree
from fairpriv_jax.ratio.protocol import Pair

_NEGLIGIBLE = 1e-5  # an axis with less of the variance is a constant or repeated column
_NARROWEST = 1e-3  # keeps a sample that is constant along an axis from having infinite density


@pytree
class TwoGaussians:
    """Along the axes that `project` gives, sample i is N(means[i], diag(variances[i]))."""

    origin: Float[Array, " d"]
    axes: Float[Array, "d d"]
    means: Float[Array, "2 d"]
    variances: Float[Array, "2 d"]

    def project(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        return jnp.dot(x - self.origin, self.axes, precision="highest")

    def log_ratio(self, projected: Float[Array, "n d"]) -> Float[Array, " n"]:
        squares = (projected[:, None] - self.means) ** 2 / self.variances
        log_density = -0.5 * (squares + jnp.log(self.variances)).sum(-1)
        return log_density[:, 1] - log_density[:, 0]


def fit_gaussians(x: Float[Array, "n d"], membership: Float[Array, "2 n"]) -> TwoGaussians:
    """Fits both samples, in axes where their variances average 1."""
    with jax.default_matmul_precision("highest"):
        weights = membership / membership.sum(1, keepdims=True)
        means = weights @ x
        centred = x - means[:, None]
        covariances = jnp.einsum("kni,knj->kij", centred * weights[..., None], centred)
        origin, pooled = means.mean(0), covariances.mean(0)
        # The floor keeps a column that is constant within each sample but separates them.
        pooled += _NARROWEST * jnp.diag((means[1] - origin) ** 2)
        scale = jnp.where(jnp.diag(pooled) > 0, jax.lax.rsqrt(jnp.diag(pooled)), 0.0)
        strengths, directions = jnp.linalg.eigh(scale[:, None] * pooled * scale)
        kept = jnp.where(strengths > _NEGLIGIBLE, jax.lax.rsqrt(strengths), 0.0)
        whiten = scale[:, None] * directions * kept
        contrast = whiten.T @ (covariances[1] - covariances[0]) @ whiten / 2
        excess, rotation = jnp.linalg.eigh(contrast)
        axes = whiten @ rotation
        variances = jnp.maximum(jnp.stack([1 - excess, 1 + excess]), _NARROWEST)
        return TwoGaussians(origin, axes, (means - origin) @ axes, variances)


@pytree
class GaussianFit:
    """The baseline estimator, exact when both distributions are Gaussian."""

    def fit(self, key: PRNGKeyArray, pair: Pair) -> TwoGaussians:
        return fit_gaussians(pair.noisy_rows(key), pair.membership())

    def log_ratio(self, fitted: TwoGaussians, x: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        return fitted.log_ratio(fitted.project(x))[:, None]
