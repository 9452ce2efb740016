"""Random keys fit for privacy noise."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.errors import require


def secret_key(seed: int | None = None) -> PRNGKeyArray:
    """A 64-bit key filled from the operating system's entropy, or from every bit of `seed`.

    `jax.random.key` keeps 32 bits of a seed, few enough to search. Whoever knows or guesses a
    seed can subtract the noise, so give one only for experiments.
    """
    require(seed is None or seed >= 0, f"The seed must be 0 or more, not {seed}.")
    return jax.random.wrap_key_data(
        jnp.asarray(np.random.SeedSequence(seed).generate_state(2)), impl="threefry2x32"
    )
