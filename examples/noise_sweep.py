"""What DP-SGD's noise buys in ε, and what it costs each of two groups in accuracy."""

import jax
import numpy as np
import optax

import fairpriv_jax
from fairpriv_jax import networks, privacy

ROWS, BATCH_SIZE, STEPS = 2000, 50, 400

# Made-up rows. A tenth are in the minority, which has ten columns of its own.
generator = np.random.default_rng(0)
minority = generator.random(2 * ROWS) < 0.1
x = generator.normal(size=(2 * ROWS, 20)).astype(np.float32)
x[minority, :10] = x[~minority, 10:] = 0
y = x.sum(1) > 0
(x_train, x_test), (y_train, y_test), in_minority = np.split(x, 2), np.split(y, 2), minority[ROWS:]
model = networks.logistic_regression()


def run(key: jax.Array, *, noise_multiplier: float) -> dict[str, jax.Array]:
    """One training run. The noise multiplier is traced, so all runs share one compilation."""
    params = privacy.dp_sgd(
        key,
        model,
        model.init(key, x_train[0])["params"],
        x_train,
        y_train,
        optimizer=optax.sgd(0.1),
        mechanism=privacy.Mechanism(noise_multiplier, BATCH_SIZE / ROWS, STEPS),
        max_grad_norm=1.0,
        microbatch_size=privacy.microbatch_size_for(BATCH_SIZE),
    )
    correct = (model.apply({"params": params}, x_test)[:, 0] > 0) == y_test
    return {"majority": correct[~in_minority].mean(), "minority": correct[in_minority].mean()}


# On private rows, pass privacy.secret_key(). Each run then spends its own ε, and they add up.
runs = fairpriv_jax.sweep(run, jax.random.key(0), {"noise_multiplier": [2.0, 8.0, 32.0]}, seeds=5)
table = runs.groupby("noise_multiplier")[["majority", "minority"]].mean()
table["epsilon"] = [
    privacy.get_epsilon(noise_multiplier=z, sample_rate=BATCH_SIZE / ROWS, steps=STEPS, delta=1e-5)
    for z in table.index
]
print(table.round(3))
