"""Settings, and the division of one (ε, δ) among the stages. Nothing here reads a row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fairpriv_jax.core import Scalar, pytree
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline.rows import Column
from fairpriv_jax.pipeline.survey import histogram_count, names_categories
from fairpriv_jax.privacy import Mechanism, calibrate, gaussian_noise_multiplier

# Gaussian releases add up in 1/σ², so these are shares of that sum. DP-SGD gets what is left.
_SURVEY_SHARE = 0.15
_THRESHOLD_SHARE = 0.15
_CHECK_SHARE = 0.02
_NAMING_SHARE = 0.2  # of δ, for naming categories that no schema lists


@dataclass(frozen=True)
class Budget:
    """The limits that a user asks for."""

    epsilon: float
    delta: float
    max_gap: float


@dataclass(frozen=True)
class Settings:
    """What a search chooses."""

    epsilon: float
    max_gap: float
    batch_size: int
    epochs: float
    learning_rate: float
    clip_share: float  # the clip norm over √(columns + 1), about the largest that a gradient gets


@dataclass(frozen=True)
class SurveyCost:
    mechanism: Mechanism
    delta: float


@pytree
class Plan:
    """The numbers that one training run reads; stack them for a sweep."""

    training: Mechanism
    thresholds: Mechanism
    check: Mechanism
    max_grad_norm: Scalar
    learning_rate: Scalar
    max_gap: Scalar


def make_budget(*, epsilon: float, delta: float | None, max_gap: float, rows: int) -> Budget:
    """Checks the limits. δ defaults to 1e-5, or a smaller power of ten well under 1/rows."""
    if delta is None:
        delta = 10.0 ** -max(5, math.ceil(math.log10(2 * rows)))
    require(0.01 <= epsilon <= 50, f"epsilon must be from 0.01 to 50, not {epsilon:g}.")
    require(
        1e-9 <= delta < 1 / rows,
        f"delta must be from 1e-9 to below 1/rows, which is {1 / rows:.2g}, not {delta:g}.",
    )
    require(0 <= max_gap <= 1, f"max_gap must be from 0 to 1, not {max_gap:g}.")
    return Budget(epsilon, delta, max_gap)


def default_settings(budget: Budget, *, rows: int) -> Settings:
    """Settings that follow from the budget and the row count, with no look at the rows."""
    signal = rows / float(gaussian_noise_multiplier(epsilon=budget.epsilon, delta=budget.delta))
    return Settings(
        budget.epsilon,
        budget.max_gap,
        batch_size=max(rows // 8, 1),
        epochs=min(max(signal / 200, 10.0), 40.0),
        learning_rate=0.07,
        clip_share=0.5,
    )


def survey_cost(columns: Sequence[Column], *, epsilon: float, delta: float) -> SurveyCost:
    """The survey's part of a budget, which is nothing when the schema is complete."""
    steps = histogram_count(columns)
    noise = float(gaussian_noise_multiplier(epsilon=epsilon, delta=delta))
    mechanism = Mechanism(noise * math.sqrt(steps / _SURVEY_SHARE), steps=steps)
    return SurveyCost(mechanism, _NAMING_SHARE * delta * names_categories(columns))


def make_plan(
    settings: Settings, *, survey: SurveyCost, delta: float, rows: int, columns: int
) -> tuple[Plan, float]:
    """Sets DP-SGD's noise so that all stages together meet the budget. Also returns their ε."""
    noise = float(gaussian_noise_multiplier(epsilon=settings.epsilon, delta=delta))
    thresholds = Mechanism(noise / math.sqrt(_THRESHOLD_SHARE))
    check = Mechanism(noise / math.sqrt(_CHECK_SHARE))

    def training(noise_multiplier: float) -> Mechanism:
        return Mechanism.from_epochs(
            noise_multiplier=noise_multiplier,
            rows=rows,
            batch_size=settings.batch_size,
            epochs=settings.epochs,
        )

    shape = training(1.0)
    noise_multiplier, epsilon = calibrate(
        lambda scale: [survey.mechanism, training(scale), thresholds, check],
        target_epsilon=settings.epsilon,
        target_delta=delta - survey.delta,
        start=math.hypot(0.6, 1.1 * noise * shape.sample_rate * math.sqrt(shape.steps)),
    )
    max_grad_norm = settings.clip_share * math.sqrt(columns + 1)
    plan = Plan(
        training(noise_multiplier),
        thresholds,
        check,
        max_grad_norm,
        settings.learning_rate,
        settings.max_gap,
    )
    return plan, epsilon
