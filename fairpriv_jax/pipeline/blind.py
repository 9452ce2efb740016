"""Group-blind training: rounds of DP-SGD, after each of which a noisy count moves the multipliers.

The multipliers swing about their right values, so the model is the mean of the later rounds'.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import pytree
from fairpriv_jax.fairness import (
    Evidence,
    Exact,
    Limit,
    Measured,
    Multipliers,
    Thresholds,
)
from fairpriv_jax.pipeline.descent import Checkpoint, Descent, descend, started
from fairpriv_jax.pipeline.evidence import NoisyEvidence, Tape, rehearse
from fairpriv_jax.pipeline.ledger import Allowance

ROUNDS = 30
_AVERAGED = 12  # of the last rounds
_CHECK_SHARE = 0.2  # of the counts, for the finished model
_MADE_UP = 0.75  # the power of the weights' scale by which steps grow
_DECISIONS_SHARE = 0.15  # of each count


class Round(NamedTuple):
    """What the counts of one model's decisions show."""

    measured: Measured
    decisions: Float[Array, "2 2"]  # people by label and decision
    std: Array  # of those

    def gain(self, limit: Limit) -> Array:
        return self.decisions[:, 1] @ (jnp.arange(2) - limit.break_even)


@pytree
class RoundNoise:
    rounds: Tape
    check: Tape

    @classmethod
    def drawn(cls, allowance: Allowance, limit: Limit, group_count: int) -> "RoundNoise":
        parts = (_count_round, (ROUNDS,)), (_count_check, ())
        return cls(
            *(
                Tape.drawn(allowance, rehearse(count, limit, group_count, None), rounds)
                for count, rounds in parts
            )
        )


@jax.jit
def train_blind(
    key: PRNGKeyArray, descent: Descent, limit: Limit, rows: Exact, noise: RoundNoise
) -> tuple[PyTree, Thresholds]:
    """The finished weights, and one threshold for everyone."""
    trainable = descent.trainable
    examples = replace(rows.dataset, features=trainable.examples(rows.dataset))

    def evidence(params: PyTree, tape: Tape) -> Evidence:
        logits = trainable.logits(trainable.finished(params), rows.dataset.features)
        scored = replace(rows, dataset=replace(rows.dataset, features=logits))
        return NoisyEvidence(scored, tape.opened())

    def run_round(carry: tuple[Checkpoint, Multipliers], given: tuple) -> tuple[tuple, tuple]:
        (reached, multipliers), (key, tape) = carry, given
        gains = multipliers.gains(limit)
        # Each row is labelled with the decision that gains more. A weight cannot pass 1, so large
        # gains scale all the others down, and longer steps make up for part of that.
        gain, largest = gains[examples.labels, examples.groups], jnp.abs(gains).max()
        weights = examples.weights * jnp.abs(gain) / largest
        weighted = replace(examples, labels=gain > 0, weights=weights)
        faster = replace(descent, batch_size=descent.batch_size / largest**_MADE_UP)
        reached = descend(key, faster, weighted, reached, ROUNDS)
        found = _count_round(limit, evidence(reached.params, tape))
        multipliers = multipliers.updated(limit, found.measured, _steady(found.measured))
        accepted = found.decisions[:, 1].sum() / jnp.maximum(found.decisions.sum(), 1)
        return (reached, multipliers.toward_share(limit, accepted)), (reached.params, found)

    keys = jax.random.split(key, ROUNDS + 1)
    start = started(keys[-1], descent), Multipliers.start(limit, rows.group_count)
    _, (models, history) = jax.lax.scan(run_round, start, (keys[:-1], noise.rounds))
    mean = jax.tree.map(lambda leaf: leaf[-_AVERAGED:].mean(0), models)
    check = _count_check(limit, evidence(mean, noise.check))

    best, is_better = _best_round(limit, history, check)
    own = jax.tree.map(lambda leaf: leaf[best], (models, history.measured))
    params, measured = optax.tree.where(is_better, own, (mean, check.measured))
    supported, shortfall = limit.support(
        _steady(jax.tree.map(lambda x: x.mean(0), history.measured))
    )
    rule = Thresholds(jnp.zeros(rows.group_count), supported, ~limit.is_missed(measured))
    return trainable.finished(params), replace(rule, shortfall=shortfall)


def _best_round(limit: Limit, history: Round, check: Round) -> tuple[Array, Array]:
    """The best that clearly meets the limit, or else the nearest, and whether it beats the mean.

    It can, since multipliers need not settle, as when scores are tied or steps are few.
    """
    gaps, gains = jax.vmap(lambda own: (limit.gap(own.measured, 1.0), own.gain(limit)))(history)
    is_safe = gaps <= limit.max_gap
    best = jnp.where(is_safe.any(), jnp.where(is_safe, gains, -jnp.inf).argmax(), gaps.argmin())
    is_fairer = limit.is_missed(check.measured) & (gaps[best] < limit.gap(check.measured, 0.0))
    gains_more = gains[best] > check.gain(limit) + 3 * history.std[best]
    return best, is_fairer | (is_safe[best] & gains_more & (limit.accept_share is None))


def _steady(measured: Measured) -> Measured:
    return replace(measured, noise=measured.noise / _AVERAGED**0.5)


def _count_round(limit: Limit, evidence: Evidence, share: float = 1 - _CHECK_SHARE) -> Round:
    rule = Thresholds(jnp.zeros(evidence.group_count), jnp.ones(evidence.group_count, bool))
    measured = limit.measure(evidence, rule, share=share * (1 - _DECISIONS_SHARE))
    decisions, std = evidence.count(
        lambda rows: (rows.labels, rows.features > 0), (2, 2), share=share * _DECISIONS_SHARE
    )
    return Round(measured, decisions, jnp.asarray(std))


def _count_check(limit: Limit, evidence: Evidence) -> Round:
    return _count_round(limit, evidence, _CHECK_SHARE)
