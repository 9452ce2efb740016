"""A fairness stage of your own: weights that give every group the same say in training."""

import jax.numpy as jnp

import fairpriv_jax
from fairpriv_jax import fairness


class BalanceGroups:
    """Runs before training. It sees only noisy counts, so the model's ε covers it."""

    reads_rows = False

    def fit(self, evidence: fairness.Evidence) -> fairness.Weights:
        # One histogram, which takes the stage's whole share of the budget.
        sizes, std = evidence.count(lambda rows: (rows.groups,), (evidence.group_count,))
        # Noise can make a small group's count tiny or negative, and so its weight wild.
        sizes = jnp.maximum(sizes, 1 + 3 * std)
        weights = sizes.min() / sizes
        # A weight for each group and label. A model with a `Weights` stage can be saved.
        return fairness.Weights(jnp.stack([weights, weights], axis=1))


training = fairpriv_jax.train("adult", before=[BalanceGroups()], epsilon=1.0)
print(f"ε = {training.summary['epsilon']:.3f}, with the stage's count included")
print(training.groups)
