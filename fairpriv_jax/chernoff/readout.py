"""Read-outs: Chernoff information and its interval, from log ratios at the rows."""

from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from fairpriv_jax.chernoff.status import Estimate, Status
from fairpriv_jax.chernoff.theory import information
from fairpriv_jax.core import pytree
from fairpriv_jax.ratio.logistic import fit_logistic, linear

_Z = 1.96
_FEWEST_CONFUSABLE = 8  # rows that the best classifier would get wrong
_NATS_PER_LOG_LOSS = 0.75  # −dC / d log(logistic loss), which is 0.7 to 0.9 for Gaussians
_FEW_ROWS = 30
_UNSEEN_SHARE = 0.05  # allowed for structure that the fit misses altogether


@pytree
class Scores:
    """Terms that sum to log p1/p0 at each row, from a fit that did not see it and one that did."""

    held_out: Float[Array, "n terms"]
    in_sample: Float[Array, "n terms"]
    membership: Float[Array, "2 n"]


ReadOut = Callable[[Scores], Estimate]


def pooled_read_out(scores: Scores) -> Estimate:
    """Averages rᵘ / (n0 + n1·r) over both samples, which keeps sight of their overlap at large C.

    That needs a calibrated r, so logistic regression first reweights the terms, then bends their
    sum. The value is the information that the fit has found, so a poor fit makes it too low.
    """
    membership = scores.membership
    (terms, in_sample), failed = _finite(scores)
    weights = fit_logistic(terms, membership, jnp.ones(terms.shape[1]))

    def bends(terms: Array) -> Array:
        score = linear(weights, terms)
        return jnp.stack([score, jnp.arcsinh(score), jnp.hypot(1.0, score)], axis=1)

    basis = bends(terms)
    bent, pull_back = jax.vjp(lambda m: fit_logistic(basis, m, jnp.eye(3)[0]), membership)
    log_ratio = linear(bent, basis)

    def log_coefficient(u: Array, bent: Array, membership: Array, kept: ArrayLike = True) -> Array:
        log_sizes, log_ratio = jnp.log(membership.sum(1)), linear(bent, basis)
        log_terms = u * log_ratio - jnp.logaddexp(log_sizes[0], log_sizes[1] + log_ratio)
        return jnp.log(jnp.sum(kept * membership * jnp.exp(log_terms)) + 1e-30)

    value, u = information(lambda u: log_coefficient(u, bent, membership))
    value = jnp.maximum(value, 0.0)
    # The infinitesimal jackknife: a row's influence is the derivative in its weight.
    through_fit, direct = jax.grad(log_coefficient, (1, 2))(u, bent, membership)
    influence = (direct + pull_back(through_fit)[0]) * membership
    sampling_error = _Z * jnp.linalg.norm(influence) + 2 / membership.sum(1).min()
    # A fit falls short on new rows by about as much as it excels on its own, so half of the
    # difference is what it would gain from unlimited rows.
    held_out_loss, own_loss = (
        _balanced_mean(jax.nn.softplus(f * (membership[0] - membership[1])), membership)
        for f in (log_ratio, linear(bent, bends(in_sample)))
    )
    optimism = jnp.maximum(_NATS_PER_LOG_LOSS * jnp.log(held_out_loss / own_loss), 0.0)
    # Where one sample has next to no rows it may have no mass at all, and then C is larger.
    shared = jnp.abs(log_ratio) < jnp.log1p(membership.sum() / _FEW_ROWS)
    if_unshared = information(lambda u: log_coefficient(u, bent, membership, shared)).value
    estimate = Estimate(
        value + optimism / 2,
        jnp.maximum(value - sampling_error, 0.0),
        jnp.maximum(value * (1 + _UNSEEN_SHARE), if_unshared) + sampling_error + 1.5 * optimism,
        u,
        jnp.zeros((), int),
    )
    return _vetted(estimate, log_ratio, membership, failed)


def one_sided_read_out(scores: Scores) -> Estimate:
    """The paper's Algorithm 2: averages rᵘ over P0 alone, and trusts r as it is.

    Its interval covers only the sampling of that average, which runs high at large C.
    """
    (terms, _), failed = _finite(scores)
    log_ratio, first = terms.sum(1), scores.membership[0]

    def log_coefficient(u: Array) -> Array:
        return logsumexp(u * log_ratio, where=first > 0) - jnp.log(first.sum())

    value, u = information(log_coefficient)
    relative = jnp.where(first > 0, jnp.expm1(u * log_ratio + value), 0.0)
    error = _Z * jnp.linalg.norm(relative) / first.sum()
    value = jnp.maximum(value, 0.0)
    estimate = Estimate(
        value, jnp.maximum(value - error, 0.0), value + error, u, jnp.zeros((), int)
    )
    return _vetted(estimate, log_ratio, scores.membership, failed)


def error_rate_bound(wrong: ArrayLike, sizes: ArrayLike) -> Array:
    """C ≥ −½·log(4e(1−e)) for any classifier's balanced error e, taken here at its upper limit."""
    error = jnp.minimum(jnp.mean((wrong + 2 * jnp.sqrt(wrong) + 3) / sizes), 0.5)
    return jnp.abs(jnp.log(4 * error * (1 - error))) / 2


def _finite(scores: Scores) -> tuple[Float[Array, "2 n terms"], Array]:
    """The terms, with padding zeroed and huge rows scaled down, and whether the fit failed."""
    real = scores.membership.sum(0)[:, None] > 0
    terms = jnp.where(real, jnp.stack([scores.held_out, scores.in_sample]), 0.0)
    failed = jnp.isnan(terms).any()
    terms = jnp.where(failed, 0.0, jnp.clip(terms, -1e30, 1e30))
    return terms / jnp.maximum(jnp.abs(terms).max(2, keepdims=True) / 1e3, 1.0), failed


def _balanced_mean(values: Float[Array, "#2 n"], membership: Array) -> Array:
    return jnp.mean((membership * values).sum(1) / membership.sum(1)) + 1e-12


def _vetted(estimate: Estimate, log_ratio: Array, membership: Array, failed: Array) -> Estimate:
    """Where too few rows overlap, falls back on the bound from the error rate."""
    sizes = membership.sum(1)
    doubt = jax.nn.sigmoid(-jnp.abs(log_ratio + jnp.log(sizes[1] / sizes[0])))
    separated = jnp.sum(membership * doubt) < _FEWEST_CONFUSABLE
    wrong = (membership * jnp.stack([log_ratio > 0, log_ratio <= 0])).sum(1)
    lower = jnp.where(separated, error_rate_bound(wrong, sizes), estimate.lower)
    bounded = replace(estimate, lower=lower, value=jnp.maximum(estimate.value, lower))
    return bounded.doubted(failed, Status.FAILED).doubted(separated, Status.SEPARATED)
