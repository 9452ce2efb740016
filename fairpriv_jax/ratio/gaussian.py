"""Gaussians fitted to each sample: two baseline estimators, and the whitening that others use."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax.core import pytree
from fairpriv_jax.ratio.protocol import Pair

_NEGLIGIBLE = 1e-5  # an axis with less of the variance is a constant or repeated column
_NARROWEST = 1e-3  # keeps a sample that is constant along an axis from having infinite density


@pytree
class TwoGaussians:
    """After `whiten` and `rotation`, sample i is N(means[i], diag(variances[i]))."""

    origin: Float[Array, " d"]
    whitening: Float[Array, "d d"]
    rotation: Float[Array, "d d"]
    means: Float[Array, "2 d"]
    variances: Float[Array, "2 d"]

    def whiten(self, x: Float[Array, "*batch d"]) -> Float[Array, "*batch d"]:
        """Makes the samples' mean covariance the identity, turning the columns least."""
        return jnp.dot(x - self.origin, self.whitening, precision="highest")

    def log_ratio(self, x: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        turned = jnp.dot(self.whiten(x), self.rotation, precision="highest")
        squares = (turned[:, None] - self.means) ** 2 / self.variances
        return jnp.diff(-0.5 * (squares + jnp.log(self.variances)).sum(-1))


@jax.default_matmul_precision("highest")
def fit_gaussians(
    x: Float[Array, "n d"], membership: Float[Array, "2 n"], *, independent: bool = False
) -> TwoGaussians:
    weights = membership / membership.sum(1, keepdims=True)
    means = weights @ x
    centred = x - means[:, None]
    covariances = jnp.einsum("kni,knj->kij", centred * weights[..., None], centred)
    if independent:
        covariances *= jnp.eye(x.shape[1])
    origin, pooled = means.mean(0), covariances.mean(0)
    # The floor keeps a column that is constant within each sample but separates them.
    pooled += _NEGLIGIBLE * jnp.diag((means[1] - origin) ** 2)
    scale = jnp.where(jnp.diag(pooled) > 0, jax.lax.rsqrt(jnp.diag(pooled)), 0.0)
    strengths, directions = jnp.linalg.eigh(scale[:, None] * pooled * scale)
    kept = jnp.where(strengths > _NEGLIGIBLE, jax.lax.rsqrt(strengths), 0.0)
    whitening = scale[:, None] * (directions * kept) @ directions.T
    excess, rotation = jnp.linalg.eigh(
        whitening.T @ (covariances[1] - covariances[0]) @ whitening / 2
    )
    variances = jnp.maximum(jnp.stack([1 - excess, 1 + excess]), _NARROWEST)
    return TwoGaussians(
        origin, whitening, rotation, (means - origin) @ whitening @ rotation, variances
    )


@pytree
class GaussianFit:
    """A baseline estimator with no settings: a Gaussian for each sample. It is exact for Gaussians.

    Example:
        >>> pair = ratio.Pair(jnp.zeros((200, 3)), jnp.array([120, 80]))
        >>> jax.eval_shape(ratio.GaussianFit().fit, jax.random.key(0), pair).means.shape
        (2, 3)
    """

    def fit(self, key: PRNGKeyArray, pair: Pair) -> TwoGaussians:
        return fit_gaussians(pair.noisy_rows(key), pair.membership())

    def log_ratio(self, fitted: TwoGaussians, x: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        return fitted.log_ratio(x)


@pytree
class NaiveBayes(GaussianFit):
    """A baseline estimator with no settings: Gaussians whose columns are independent.

    Example:
        >>> chernoff.Recipe(ratio.NaiveBayes()).estimator
        NaiveBayes()
    """

    def fit(self, key: PRNGKeyArray, pair: Pair) -> TwoGaussians:
        return fit_gaussians(pair.noisy_rows(key), pair.membership(), independent=True)
