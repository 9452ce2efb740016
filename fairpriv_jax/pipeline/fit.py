"""The compiled part of the pipeline: DP-SGD, then thresholds from noisy counts."""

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

_MICROBATCH_SIZE = 512


@pytree
class Structure:
    """What all lanes of a sweep must share."""

    group_count: int = field(metadata=STATIC)
    hidden: tuple[int, ...] = field(default=(), metadata=STATIC)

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
    """Guarantee: `rows` are read only through the plan's three mechanisms."""
    init_key, training_key, threshold_key = jax.random.split(key, 3)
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
        microbatch_size=_MICROBATCH_SIZE,
    )
    logits = _logits(structure, params, rows.features)
    return Classifier(structure, params, _thresholds(threshold_key, plan, structure, logits, rows))


def _thresholds(
    key: PRNGKeyArray, plan: Plan, structure: Structure, logits: Array, rows: Dataset
) -> fairness.Thresholds:
    """Cuts inside the histogram's bins, unless a second count shows that tied scores spoil that."""
    histogram_key, check_key = jax.random.split(key)
    count, noise = structure.group_count, plan.thresholds.noise_multiplier
    histogram = fairness.score_histogram(logits, rows.labels, rows.groups, group_count=count)
    noisy = release_counts(histogram_key, histogram, plan.thresholds)
    inside, at_edges = (
        fairness.fit_thresholds(noisy, max_gap=plan.max_gap, noise=noise, interpolate=interpolate)
        for interpolate in (True, False)
    )
    decisions = inside.decide(logits, rows.groups)
    counts = fairness.confusion(decisions, rows.labels, rows.groups, group_count=count).sum(1)
    missed = fairness.misses_limit(
        release_counts(check_key, counts, plan.check),
        max_gap=plan.max_gap,
        noise=plan.check.noise_multiplier,
        histogram_noise=noise,
    )
    return optax.tree.where(missed, at_edges, inside)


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
