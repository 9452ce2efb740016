"""The compiled part of the pipeline: DP-SGD, then thresholds from one noisy histogram."""

from dataclasses import field

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax import fairness
from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.networks import MLP
from fairpriv_jax.pipeline.plan import Plan
from fairpriv_jax.privacy import dp_sgd, release_counts


@pytree
class Structure:
    """What all lanes of a sweep must share."""

    group_count: int = field(metadata=STATIC)
    hidden: tuple[int, ...] = field(default=(), metadata=STATIC)
    microbatch_size: int = field(default=512, metadata=STATIC)

    @property
    def network(self) -> MLP:
        return MLP(self.hidden, start_at_zero=not self.hidden)


@pytree
class Classifier:
    structure: Structure
    params: PyTree
    thresholds: fairness.Thresholds

    @jax.jit
    def decide(self, features: Float[Array, "rows features"], groups: Array) -> Array:
        return self.thresholds.decide(_logits(self.structure, self.params, features), groups)

    @jax.jit
    def confusion(self, rows: Dataset) -> Float[Array, "groups 2 2"]:
        decisions = self.decide(rows.features, rows.groups)
        count = self.structure.group_count
        return fairness.confusion(decisions, rows.labels, rows.groups, group_count=count)


@jax.jit
def fit_classifier(
    key: PRNGKeyArray, plan: Plan, structure: Structure, rows: Dataset
) -> Classifier:
    """Guarantee: `rows` are read only through `plan.training` and `plan.thresholds`."""
    init_key, training_key, histogram_key = jax.random.split(key, 3)
    network = structure.network
    params = dp_sgd(
        training_key,
        network,
        network.init(init_key, jnp.zeros(rows.features.shape[1]))["params"],
        rows.features,
        rows.labels,
        # Decay to zero averages the noise of the late steps away.
        optimizer=optax.adam(lambda step: plan.learning_rate * (1 - step / plan.training.steps)),
        mechanism=plan.training,
        max_grad_norm=plan.max_grad_norm,
        microbatch_size=structure.microbatch_size,
    )
    histogram = fairness.score_histogram(
        _logits(structure, params, rows.features),
        rows.labels,
        rows.groups,
        group_count=structure.group_count,
    )
    thresholds = fairness.fit_thresholds(
        release_counts(histogram_key, histogram, plan.thresholds),
        max_gap=plan.max_gap,
        noise=plan.thresholds.noise_multiplier,
    )
    return Classifier(structure, params, thresholds)


def run_trial(
    key: PRNGKeyArray,
    plan: Plan,
    structure: Structure,
    rows: Dataset,
    held_out: tuple[Dataset, ...],
) -> tuple[Float[Array, "groups 2 2"], ...]:
    """Trains on `rows`, and counts the decisions on each held-out set."""
    classifier = fit_classifier(key, plan, structure, rows)
    return tuple(classifier.confusion(part) for part in held_out)


def _logits(structure: Structure, params: PyTree, features: Array) -> Float[Array, " rows"]:
    with jax.default_matmul_precision("highest"):  # the same decisions on every device
        return jnp.asarray(structure.network.apply({"params": params}, features))[:, 0]
