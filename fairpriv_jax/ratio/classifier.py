"""A baseline estimator: the logit of a network that tells the two samples apart."""

from dataclasses import field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.networks import MLP
from fairpriv_jax.ratio.losses import classification_loss
from fairpriv_jax.ratio.protocol import Pair
from fairpriv_jax.ratio.training import Preconditioner, Training, fit_preconditioner


@pytree
class Classifier:
    """A baseline estimator: the logit of an MLP, on warped and whitened rows.

    Attributes:
        training: The optimiser's settings.
        network: A flax module from rows to one logit.

    Example:
        >>> ratio.Classifier(network=networks.MLP((16,))).network.hidden
        (16,)
    """

    training: Training = field(default_factory=Training)
    network: MLP = field(default=MLP((64, 64), activation=jax.nn.silu), metadata=STATIC)

    def fit(self, key: PRNGKeyArray, pair: Pair) -> tuple[Preconditioner, PyTree]:
        prepare_key, init_key, train_key = jax.random.split(key, 3)
        prepare = fit_preconditioner(prepare_key, pair)
        params = self.training.run(
            train_key,
            self.network,
            self.network.init(init_key, pair.rows[:1]),
            pair,
            lambda key, network, rows: classification_loss(network(prepare(rows))[..., 0]),
        )
        return prepare, params

    def log_ratio(self, fitted: tuple, x: Float[Array, "n d"]) -> Float[Array, "n 1"]:
        prepare, params = fitted
        return jnp.asarray(self.network.apply(params, prepare(x)))
