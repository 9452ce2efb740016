"""Random keys: a cryptographic one for what is released, and a fast one for experiments."""

import hashlib
import operator
import secrets

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax.errors import require
from fairpriv_jax.privacy.chacha import CHACHA20, KEY_WORDS


def secret_key(seed: int | None = None) -> PRNGKeyArray:
    """A 256-bit ChaCha20 key, for noise that is released.

    It works wherever a JAX key does, except in `jax.random.poisson`, which needs Threefry.

    Args:
        seed: Leave it out to draw the key from the operating system. Every bit of a seed counts,
            but whoever knows or guesses it can subtract the noise, so give one only in experiments.

    Returns:
        A typed JAX key. All keys that are split from it use ChaCha20 too.

    Example:
        >>> init_key, noise_key = jax.random.split(secret_key())
    """
    _check(seed)
    if seed is None:
        secret = secrets.token_bytes(4 * KEY_WORDS)
    else:
        secret = hashlib.sha256(b"fairpriv_jax.secret_key %x" % operator.index(seed)).digest()
    return jax.random.wrap_key_data(jnp.asarray(np.frombuffer(secret, "<u4")), impl=CHACHA20)


def fast_key(seed: int | None = None) -> PRNGKeyArray:
    """A 64-bit Threefry key, for sweeps and other runs whose noise protects no one.

    Args:
        seed: Leave it out to draw the key from the operating system. Every bit of a seed counts,
            where `jax.random.key` keeps 32.

    Returns:
        A typed JAX key.

    Example:
        >>> keys = jax.random.split(fast_key(0), 100)
    """
    _check(seed)
    return jax.random.wrap_key_data(
        jnp.asarray(np.random.SeedSequence(seed).generate_state(2)), impl="threefry2x32"
    )


def _check(seed: int | None) -> None:
    require(seed is None or seed >= 0, f"The seed must be 0 or more, not {seed}.")
