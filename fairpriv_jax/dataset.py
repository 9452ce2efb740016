"""Rows as arrays."""

from jaxtyping import Array, Float, Int

from fairpriv_jax.core import pytree


@pytree
class Dataset:
    """Encoded rows. Labels are 1 for the positive value, and groups count from 0."""

    features: Float[Array, "rows features"]
    labels: Int[Array, " rows"]
    groups: Int[Array, " rows"]
