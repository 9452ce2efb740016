"""The one description of a noisy release, read by the trainer and by the accountant."""

import math

from jaxtyping import Array

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.errors import require


@pytree
class Mechanism:
    """`steps` noisy sums, each over a fresh Poisson sample of the rows.

    One row moves a sum by at most some known norm. The defaults describe one release over all rows.

    Attributes:
        noise_multiplier: The Gaussian noise's standard deviation over that norm.
        sample_rate: The chance that a step samples a row.
        steps: How many sums are released.

    Example:
        >>> privacy.Mechanism.from_epochs(noise_multiplier=1.0, rows=1000, batch_size=50, epochs=2)
        Mechanism(noise_multiplier=1.0, sample_rate=0.05, steps=40)
    """

    noise_multiplier: Scalar
    sample_rate: Scalar = 1.0
    steps: int | Array = 1

    @classmethod
    def from_epochs(
        cls, *, noise_multiplier: float, rows: int, batch_size: float, epochs: float
    ) -> "Mechanism":
        """Samples `batch_size` rows a step on average, and each row `epochs` times or just over."""
        require(rows >= 1, f"rows must be at least 1, not {rows}.")
        require(batch_size > 0, f"batch_size must be positive, not {batch_size}.")
        require(epochs > 0, f"epochs must be positive, not {epochs}.")
        batch_size = min(batch_size, rows)
        return cls(noise_multiplier, batch_size / rows, math.ceil(epochs * rows / batch_size))
