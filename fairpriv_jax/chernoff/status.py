"""An estimate of Chernoff information, and why it may not be reliable."""

from enum import IntEnum

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.core import pytree


class Status(IntEnum):
    OK = 0
    SEPARATED = 1
    TIED = 2
    FAILED = 3
    MISSED = 4


_REASONS = {
    Status.OK: "",
    Status.SEPARATED: "too few rows lie where the two samples overlap",
    Status.TIED: "a column has heavy ties, so there is no density without noise",
    Status.MISSED: "nearest neighbours find a finer pattern than the network did",
    Status.FAILED: "the fit gave log ratios that are NaN",
}


@pytree
class Estimate:
    """Chernoff information in nats, with a 95% confidence interval.

    When it is not `reliable`, rely on `lower` alone: `value` is a guess, and `upper` is infinite.

    Attributes:
        value: The estimate.
        lower: The interval's lower end.
        upper: Its upper end.
        u: The exponent that minimises ∫ p0^(1−u) p1^u.
        status: 0 if it is `reliable`, or else a code that `reason` explains.

    Example:
        >>> print(chernoff.Estimate(value=0.5, lower=0.45, upper=0.58, u=0.5, status=0))
        0.5 (95%: 0.45 to 0.58)
    """

    value: Float[Array, "..."]
    lower: Float[Array, "..."]
    upper: Float[Array, "..."]
    u: Float[Array, "..."]
    status: Int[Array, "..."]

    @property
    def reliable(self) -> Bool[Array, "..."]:
        return self.status == int(Status.OK)

    @property
    def reason(self) -> str:
        """Why a single estimate is not reliable; empty when it is."""
        return _REASONS[Status(int(self.status))]

    def __str__(self) -> str:
        if np.ndim(self.value) > 0:
            return repr(self)
        if not self.reliable:
            return f"at least {self.lower:.4g} ({self.reason})"
        return f"{self.value:.4g} (95%: {self.lower:.4g} to {self.upper:.4g})"

    def doubted(self, condition: Array | np.ndarray, status: Status) -> "Estimate":
        """Marks it unreliable where `condition` holds. An earlier reason stands."""
        upper = jnp.where(condition, jnp.inf, self.upper)
        marked = jnp.where(condition & self.reliable, int(status), self.status)
        return Estimate(self.value, self.lower, upper, self.u, marked)
