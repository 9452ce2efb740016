"""A flax network of your own, with private scaling, DP-SGD, a limit on the gap and one ε."""

import tempfile

import flax.linen as nn
import jax
import numpy as np
import optax
import pandas as pd

import fairpriv_jax


class Residual(nn.Module):
    """From one row's inputs to its logit. The pipeline decides how many inputs there are."""

    width: int = 16

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        hidden = nn.Dense(self.width)(inputs)
        hidden += nn.Dense(self.width)(nn.gelu(hidden))
        return nn.Dense(1)(nn.gelu(hidden))


# A dose works when it suits the weight and the age. A scorecard sees at most two columns at once.
generator, count = np.random.default_rng(0), 12_000
weight, dose = generator.normal(75, 12, count), generator.normal(300, 60, count)
age = generator.normal(50, 15, count)
suits = abs(dose - 4 * weight + 4 * (age - 50)) < generator.normal(50, 10, count)
sex = generator.choice(["female", "male"], count)
patients = pd.DataFrame({"weight": weight, "age": age, "dose": dose, "sex": sex})
patients["recovered"] = suits
roles = {"label": "recovered", "positive": True, "group": "sex"}

scorecard = fairpriv_jax.train(patients, **roles)
network = fairpriv_jax.train(patients, **roles, model=Residual(), optimizer=optax.adam(0.01))
for name, training in {"scorecard": scorecard, "network": network}.items():
    print(f"{name}: ε {training.summary['epsilon']:.2f}, {training.summary['test_accuracy']:.1%}")

# The file holds the weights. Only a built-in network predicts without its module.
with tempfile.TemporaryDirectory() as folder:
    network.save(folder)
    print(fairpriv_jax.predict(folder, patients[:5], module=Residual()))
