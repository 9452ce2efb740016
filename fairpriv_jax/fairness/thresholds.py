"""The most accurate threshold for each group under a limit on the parity gap.

The fit sees only a histogram of scores. The histogram may be noisy, so one code path serves
private and plain use.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.fairness.metrics import count_cells

_BINS = 24
_SPREAD = 2.0  # bins are even in sigmoid(logit / _SPREAD)
_NEVER = 1e30  # a finite threshold that no score passes


@pytree
class Thresholds:
    """A row is positive when its logit is above its group's entry in `logits`.

    `supported` is false for a group whose rate the histogram cannot fix to within the limit.
    """

    logits: Float[Array, " groups"]
    supported: Bool[Array, " groups"]

    def decide(self, logits: Float[Array, " rows"], groups: Int[Array, " rows"]) -> Array:
        return logits > jnp.asarray(self.logits)[groups]


def score_histogram(
    logits: Float[Array, " rows"],
    labels: Int[Array, " rows"],
    groups: Int[Array, " rows"],
    *,
    group_count: int,
) -> Float[Array, "groups 2 bins"]:
    """Counts rows by group, label and score, in bins that do not depend on the rows."""
    places = jnp.nan_to_num(jax.nn.sigmoid(logits / _SPREAD)) * _BINS
    cells = jnp.minimum(places.astype(jnp.int32), _BINS - 1)
    return count_cells(cells, labels, groups, cell_count=_BINS, group_count=group_count)


def fit_thresholds(
    histogram: Float[Array, "groups 2 bins"],
    *,
    max_gap: Scalar,
    noise: Scalar = 0.0,
    margin: Scalar = 1.0,
    interpolate: bool = True,
) -> Thresholds:
    """Maximises accuracy with all groups' positive rates within `max_gap` of each other.

    `noise` is the deviation of each count's noise. So that new rows also meet the limit, the fit
    aims `margin` standard errors inside it, but never below half of it. To `interpolate` is to cut
    inside a bin as if its scores were evenly spread, which tied scores are not.
    """
    bins = histogram.shape[-1]
    sizes = histogram.sum((1, 2))
    # A group that is lost in the noise borrows the shape of the whole.
    lost = sizes <= 2 * noise * jnp.sqrt(2 * bins)
    sizes = jnp.maximum(sizes, 1.0)
    pooled = histogram.sum(0) / jnp.maximum(histogram.sum(), 1.0)
    shares = jnp.where(lost[:, None, None], pooled, histogram / sizes[:, None, None])

    # Lowering a threshold through the bins raises the rate, and gains positives less negatives.
    passed = jnp.cumsum(shares[..., ::-1], axis=-1)
    passed = jnp.pad(passed, ((0, 0), (0, 0), (1, 0)))
    rates = _rising(passed.sum(1))
    gains = (passed[:, 1] - passed[:, 0]) * sizes[:, None]

    base_rate = jnp.clip(pooled[1].sum(), 0.0, 1.0)
    variances = base_rate * (1 - base_rate) / sizes + (_summed_noise(noise, bins) / sizes) ** 2
    supported = ~lost & (jnp.sqrt(variances) <= jnp.maximum(max_gap, 0.01))
    error = jnp.sqrt(jax.lax.top_k(jnp.append(jnp.where(supported, variances, 0), 0), 2)[0].sum())
    width = jnp.maximum(max_gap - margin * error, max_gap / 2)

    def best_within(floor: Array, rates: Array, gains: Array) -> tuple[Array, Array]:
        options = jnp.clip(rates, floor, floor + width)
        allowed = interpolate | (options == rates)
        values = jnp.where(allowed, jnp.interp(options, rates, gains), -jnp.inf)
        return options[values.argmax()], values.max()

    # Gain is piecewise linear in rate, so the best window has an end at some bin's edge.
    floors = jnp.clip(jnp.concatenate([rates.ravel(), rates.ravel() - width]), 0.0, 1.0)
    each_group = jax.vmap(best_within, (None, 0, 0))
    chosen, values = jax.vmap(each_group, (0, None, None))(floors, rates, gains)
    places = jax.vmap(jnp.interp, (0, 0, None))(
        chosen[values.sum(1).argmax()], rates, jnp.linspace(1.0, 0.0, bins + 1)
    )
    logits = _SPREAD * jax.scipy.special.logit(jnp.clip(places, 0.0, 1.0))
    return Thresholds(jnp.clip(logits, -_NEVER, _NEVER), supported)


def misses_limit(
    decisions: Float[Array, "groups 2"], *, max_gap: Scalar, noise: Scalar, histogram_noise: Scalar
) -> Bool[Array, ""]:
    """Whether counts of negative and positive decisions show a gap that noise cannot explain."""
    sizes = jnp.maximum(decisions.sum(1), 1.0)
    rates = decisions[:, 1] / sizes
    errors = 1.5 * jnp.hypot(noise, _summed_noise(histogram_noise, _BINS)) / sizes
    return jnp.max(rates - errors) - jnp.min(rates + errors) > max_gap


def _summed_noise(noise: Scalar, bins: int) -> Scalar:
    """The noise in the count above a threshold, which spans about a quarter of a group's cells."""
    return noise * (bins / 2) ** 0.5


def _rising(rates: Float[Array, "groups edges"]) -> Float[Array, "groups edges"]:
    """Makes noisy cumulative rates rise strictly from 0 to 1, without favouring either end."""
    even = (jax.lax.cummax(rates, axis=1) + jax.lax.cummin(rates, axis=1, reverse=True)) / 2
    even = jnp.clip(even, 0.0, 1.0).at[:, 0].set(0.0).at[:, -1].set(1.0)
    return even * (1 - 1e-5) + jnp.linspace(0.0, 1e-5, rates.shape[1])
