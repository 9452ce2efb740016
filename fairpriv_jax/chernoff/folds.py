"""Cross-fitting: the pure core that takes a pair of samples to an estimate."""

from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from fairpriv_jax.chernoff.readout import ReadOut, Scores, one_sided_read_out, pooled_read_out
from fairpriv_jax.chernoff.status import Estimate, Status
from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.ratio import Pair, RatioEstimator, TimeScore
from fairpriv_jax.ratio.joint import paper_estimator

_HEAVY_TIES = 0.05  # the chance that two rows share a column's value


@pytree
class Recipe:
    """An estimator, and how Chernoff information is read from it.

    Attributes:
        estimator: A density-ratio estimator; `ratio.TimeScore()` by default.
        read_out: Takes the log ratios at the rows to an `Estimate`.
        folds: The folds for cross-fitting. With one, the fit is read on its own training rows.

    Example:
        >>> chernoff.Recipe(ratio.GaussianFit(), folds=2).estimator
        GaussianFit()
    """

    estimator: RatioEstimator = field(default_factory=TimeScore)
    read_out: ReadOut = field(default=pooled_read_out, metadata=STATIC)
    folds: int = field(default=4, metadata=STATIC)

    @property
    def cross_checked(self) -> bool:
        """Whether the estimator asks for cross-checks. They suit only the default read-out."""
        return getattr(self.estimator, "cross_check", False) and self.read_out is pooled_read_out


def paper_recipe(*, steps: int = 30_000) -> Recipe:
    """The Chernoff paper's joint network, bridge, loss, schedule and read-out.

    Args:
        steps: The training steps.

    Returns:
        A recipe to pass as `estimator=`.

    Example:
        >>> chernoff.paper_recipe(steps=1000).folds
        1
    """
    return Recipe(paper_estimator(steps=steps), one_sided_read_out, folds=1)


def cross_fit(key: PRNGKeyArray, pair: Pair, recipe: Recipe) -> Estimate:
    """Estimates Chernoff information as a pure function, for use under `jit` and `vmap`.

    It leaves out the cross-checks that `noise_curves` makes on the host.

    Args:
        key: A JAX random key.
        pair: The two samples, each in random order.
        recipe: The estimator, its read-out and the number of folds.

    Returns:
        The estimate in nats, with its 95% confidence interval.

    Example:
        >>> pair = ratio.Pair(jnp.zeros((200, 3)), jnp.array([120, 80]))
        >>> recipe = chernoff.Recipe(ratio.GaussianFit())
        >>> jax.eval_shape(chernoff.cross_fit, jax.random.key(0), pair, recipe).value.shape
        ()
    """
    estimate = recipe.read_out(cross_fitted_scores(key, pair, recipe))
    return estimate.doubted(_has_heavy_ties(pair), Status.TIED)


def cross_fitted_scores(key: PRNGKeyArray, pair: Pair, recipe: Recipe) -> Scores:
    """Fits once without each fold, and scores every row. Row i is in fold i mod `folds`."""
    folds, estimator = recipe.folds, recipe.estimator
    noise_key, fit_key = jax.random.split(key)
    padding = -len(pair.rows) % folds
    pair = Pair(jnp.pad(pair.rows, ((0, padding), (0, 0))), pair.sizes, pair.noise_variance)
    noisy, membership = pair.noisy_rows(noise_key), pair.membership()
    places = np.arange(len(pair.rows))
    members = places.reshape(-1, folds).T
    others = np.stack([np.setdiff1d(places, own) for own in members]) if folds > 1 else members

    def score(fold: tuple) -> Array:
        """Scores this fold, which the fit does not see, and the next, which it does."""
        key, seen, scored = fold
        sizes = membership[:, seen].sum(1).astype(int)
        fitted = estimator.fit(key, Pair(pair.rows[seen], sizes, pair.noise_variance))
        return estimator.log_ratio(fitted, noisy[scored.ravel()]).reshape(*scored.shape, -1)

    # One fold after another compiles and runs faster on a CPU than all at once.
    scored = np.stack([members, np.roll(members, -1, 0)], axis=1)
    terms = jax.lax.map(score, (jax.random.split(fit_key, folds), others, scored))
    return Scores(
        jnp.concatenate(terms[:, 0]),
        jnp.concatenate(jnp.roll(terms[:, 1], 1, 0)),
        membership[:, members.ravel()],
    )


def _has_heavy_ties(pair: Pair) -> Bool[Array, ""]:
    """In either sample, in a column that is not constant throughout."""
    neighbours = pair.membership()[:, 1:, None]
    shares = (neighbours * (pair.rows[1:] == pair.rows[:-1])).sum(1) / neighbours.sum(1)
    tied = (shares.max(0) > _HEAVY_TIES) & (shares.min(0) < 1)
    return (pair.noise_variance == 0) & tied.any()
