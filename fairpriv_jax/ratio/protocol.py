"""What a density-ratio estimator is given, and what it must provide."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fairpriv_jax.core import Scalar, pytree


@pytree
class Pair:
    """Samples of P0 and P1, seen through Gaussian noise.

    Attributes:
        rows: The rows of P0, then those of P1, then finite padding, so that pairs of different
            sizes can be stacked.
        sizes: The numbers of rows of P0 and of P1.
        noise_variance: The variance of the noise that `draw` and `noisy_rows` add.

    Example:
        >>> ratio.Pair(jnp.zeros((4, 1)), sizes=jnp.array([2, 1])).membership().tolist()
        [[1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]]
    """

    rows: Float[Array, "capacity d"]
    sizes: Int[Array, " 2"]
    noise_variance: Scalar = 0.0

    def membership(self) -> Float[Array, "2 capacity"]:
        """1 where a row belongs to P0, then to P1."""
        index = jnp.arange(len(self.rows))
        first = index < self.sizes[0]
        return jnp.stack([first, ~first & (index < self.sizes.sum())]).astype(self.rows.dtype)

    def noisy_rows(self, key: PRNGKeyArray) -> Float[Array, "capacity d"]:
        """Every row, with fresh noise."""
        return self._with_noise(key, self.rows)

    def draw(self, key: PRNGKeyArray, count: int) -> Float[Array, "2 count d"]:
        """`count` rows of each distribution, drawn with replacement and with fresh noise."""
        index_key, noise_key = jax.random.split(key)
        index = (jax.random.uniform(index_key, (2, count)) * self.sizes[:, None]).astype(jnp.int32)
        return self._with_noise(noise_key, self.rows[index.at[1].add(self.sizes[0])])

    def _with_noise(self, key: PRNGKeyArray, rows: Array) -> Array:
        return rows + jnp.sqrt(self.noise_variance) * jax.random.normal(key, rows.shape)


class RatioEstimator(Protocol):
    """A pytree with two pure methods, which must work under `jit` and `vmap`.

    It may also have either attribute below. `chernoff.check_estimator` tests the methods.

    Attributes:
        cross_check: If true, `noise_curves` checks each estimate from the default read-out against
            fitted Gaussians and nearest neighbours. False if absent.
        precondition: If false, `chernoff_information` does not centre or scale the columns. True
            if absent.

    Example:
        >>> from typing import NamedTuple
        >>> class UnitGaussians(NamedTuple):
        ...     def fit(self, key, pair):
        ...         return pair.draw(key, 4096).mean(1)
        ...
        ...     def log_ratio(self, means, x):
        ...         return (x - means.mean(0)) * (means[1] - means[0])
        >>> UnitGaussians().log_ratio(np.array([[0.0], [2.0]]), np.array([[3.0]]))
        array([[4.]])
    """

    def fit(self, key: PRNGKeyArray, pair: Pair) -> Any:
        """Returns a pytree that holds all that was learned."""

    def log_ratio(self, fitted: Any, x: Float[Array, "n d"]) -> Float[Array, "n terms"]:
        """One or more terms that sum to log p1(x)/p0(x). The read-out reweights each."""
