"""Settings, and the division of one (ε, δ) among the stages. Nothing here reads a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Limit, Metric
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.pipeline.encoding import INTERVALS
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.rows import Column
from fairpriv_jax.pipeline.surveying import SurveyCost, histogram_counts
from fairpriv_jax.privacy import Mechanism, calibrate, gaussian_noise_multiplier

ROUNDS = 30  # of training, each followed by a count, when the limit is met during training

# Gaussian releases add up in 1/σ², so these are shares of that sum. DP-SGD gets what is left.
_BOUNDS_SHARE = 0.08  # at most
_CATEGORY_SHARE = 0.15  # at most
_FEATURE_SHARE = 0.05
_BEFORE_SHARE = 0.1  # for all stages before training
_LIMIT_SHARE = 0.15  # for the stage after training, or the counts during it
_NAMING_SHARE = 0.2  # of δ, for naming categories that no schema lists

_FINEST_NOISE = 1 / 2000  # as a share of the rows; a survey has no use for less
_STEPS = 600


@dataclass(frozen=True)
class Budget:
    """The limits that a user asks for."""

    epsilon: float
    delta: float
    max_gap: float
    metric: Metric = "parity"

    @property
    def limit(self) -> Limit:
        return Limit(self.max_gap, self.metric)


@dataclass(frozen=True)
class Settings:
    """How the model is trained. Features are scaled to a mean squared norm of 1."""

    epsilon: float
    batch_size: int
    epochs: float
    pace: float  # the sum of all steps' learning rates, over what suits the noise
    max_grad_norm: float
    intervals: int  # in each numeric column's finest curve, at most


@pytree
class Plan:
    """The numbers that one training run reads; stack them for a sweep."""

    features: Mechanism
    before: Mechanism  # with a step for each stage that is fitted from counts
    training: Mechanism
    limit: Mechanism
    max_grad_norm: Scalar
    learning_rate: Scalar
    signal: Scalar  # the row count over the noise multiplier of the whole budget

    def mechanisms(self, survey: SurveyCost) -> list[Mechanism]:
        return [
            self.training,
            survey.bounds,
            survey.categories,
            self.features,
            self.before,
            self.limit,
        ]


def make_budget(
    *, epsilon: float, delta: float | None, max_gap: float, rows: int, metric: Metric = "parity"
) -> Budget:
    """Checks the limits. δ defaults to 1e-5, or a smaller power of ten well under 1/rows."""
    if delta is None:
        delta = 10.0 ** -max(5, math.ceil(math.log10(2 * rows)))
    require(0.01 <= epsilon <= 50, f"epsilon must be from 0.01 to 50, not {epsilon:g}.")
    require(
        1e-9 <= delta < 1 / rows,
        f"delta must be from 1e-9 to below 1/rows, which is {1 / rows:.2g}, not {delta:g}.",
    )
    require(0 <= max_gap <= 1, f"max_gap must be from 0 to 1, not {max_gap:g}.")
    strata(metric)
    return Budget(epsilon, delta, max_gap, metric)


def default_settings(epsilon: float, *, rows: int) -> Settings:
    """Settings that follow from the budget and the row count, with no look at the rows."""
    batch_size = min(max(rows // 20, 1), 16_000)
    return Settings(
        epsilon,
        batch_size,
        epochs=max(_STEPS * batch_size / rows, 4.0),
        pace=1.0,
        max_grad_norm=0.3,
        intervals=INTERVALS,
    )


def survey_cost(
    columns: Sequence[Column], *, epsilon: float, delta: float, rows: int
) -> SurveyCost:
    """The survey's part of a budget, which is nothing when the schema is complete."""
    noise = float(gaussian_noise_multiplier(epsilon=epsilon, delta=delta))
    bounds, categories = (
        Mechanism(max(noise * math.sqrt(steps / share), rows * _FINEST_NOISE), steps=steps)
        for steps, share in zip(
            histogram_counts(columns), (_BOUNDS_SHARE, _CATEGORY_SHARE), strict=True
        )
    )
    return SurveyCost(bounds, categories, _NAMING_SHARE * delta * bool(categories.steps))


def make_plan(
    settings: Settings, recipe: Recipe, *, survey: SurveyCost, delta: float, rows: int, columns: int
) -> tuple[Plan, float]:
    """Sets DP-SGD's noise so that all stages together meet the budget. Also returns their ε."""
    noise = float(gaussian_noise_multiplier(epsilon=settings.epsilon, delta=delta))

    def sharing(share: float, steps: int) -> Mechanism:
        return Mechanism(noise * math.sqrt(max(steps, 1) / share), steps=steps)

    features = sharing(_FEATURE_SHARE, columns)
    before = sharing(_BEFORE_SHARE, len(recipe.before))
    limit = sharing(_LIMIT_SHARE, ROUNDS if recipe.group_blind else 1)
    counts = survey.bounds, survey.categories, features, before, limit
    sample_rate = min(settings.batch_size / rows, 1.0)
    steps = ROUNDS * max(round(settings.epochs / sample_rate / ROUNDS), 1)
    noise_multiplier, epsilon = calibrate(
        lambda scale: [*counts, Mechanism(scale, sample_rate, steps)],
        target_epsilon=settings.epsilon,
        target_delta=delta - survey.delta,
        start=math.hypot(0.6, 1.15 * noise * sample_rate * math.sqrt(steps)),
    )
    signal = rows / noise
    # Training stops, in effect, once further steps would fit more noise than signal.
    learning_rate = min(settings.pace * 2.2 * signal / steps, 60.0) / settings.max_grad_norm
    training = Mechanism(noise_multiplier, sample_rate, steps)
    plan = Plan(features, before, training, limit, settings.max_grad_norm, learning_rate, signal)
    return plan, epsilon
