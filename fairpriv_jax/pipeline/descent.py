"""DP-SGD on a learner, whole or in rounds."""

from dataclasses import field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.pipeline.learners.protocol import Trainable
from fairpriv_jax.privacy import Mechanism, dp_sgd


@pytree
class Descent:
    """What DP-SGD needs besides the rows. With an `optimizer`, `learning_rate` scales its steps."""

    trainable: Trainable
    mechanism: Mechanism
    batch_size: Scalar  # expected, by the noisy count of people
    max_grad_norm: Scalar
    learning_rate: Scalar
    people: int | Array  # their exact count, which only tells the sampler where the padding starts
    members: Int[Array, "people rows"] | None
    optimizer: optax.GradientTransformation | None = field(metadata=STATIC)
    microbatch_size: int = field(metadata=STATIC)


class Checkpoint(NamedTuple):
    params: PyTree
    optimizer: optax.OptState


@jax.jit
def trained(key: PRNGKeyArray, descent: Descent, rows: Dataset) -> PyTree:
    """The finished weights."""
    start_key, key = jax.random.split(key)
    rows = replace(rows, features=descent.trainable.examples(rows))
    reached = descend(key, descent, rows, started(start_key, descent), rounds=1)
    return descent.trainable.finished(reached.params)


def _optimizer(descent: Descent) -> optax.GradientTransformation:
    if descent.optimizer is not None:
        return optax.chain(descent.optimizer, optax.scale(descent.learning_rate))
    steps = descent.mechanism.steps
    return descent.trainable.optimizer(lambda step: descent.learning_rate * (1 - step / steps))


def started(key: PRNGKeyArray, descent: Descent) -> Checkpoint:
    params = descent.trainable.start(key)
    return Checkpoint(params, _optimizer(descent).init(params))


def descend(
    key: PRNGKeyArray, descent: Descent, rows: Dataset, start: Checkpoint, rounds: int
) -> Checkpoint:
    """Runs one of `rounds` equal parts of the DP-SGD, on rows whose features are examples."""
    reached = dp_sgd(
        key,
        descent.trainable.module(),
        start.params,
        rows.features,
        rows.labels,
        optimizer=_optimizer(descent),
        mechanism=replace(descent.mechanism, steps=descent.mechanism.steps // rounds),
        max_grad_norm=descent.max_grad_norm,
        microbatch_size=descent.microbatch_size,
        weights=rows.weights if jnp.ndim(rows.weights) else None,  # type: ignore[arg-type]
        members=descent.members,
        count=descent.people,
        batch_size=descent.batch_size,
        optimizer_state=start.optimizer,
    )
    return Checkpoint(*reached)
