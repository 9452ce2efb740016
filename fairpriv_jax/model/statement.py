"""The privacy statement that travels with a model."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from fairpriv_jax.model.checks import intact, numbers, texts


@dataclass(frozen=True)
class Charge:
    """One entry of a ledger: `steps` Gaussian releases, and any ε and δ that add to theirs."""

    stage: str
    noise_multiplier: float = 0.0
    sample_rate: float = 1.0
    steps: int = 0
    epsilon: float = 0.0
    delta: float = 0.0


@dataclass(frozen=True)
class Entry:
    stage: str
    status: Literal["public", "charged", "not covered"]
    detail: str


@dataclass(frozen=True)
class Statement:
    """`epsilon` is None if rows shaped the model without noise, since no ε then holds.

    `training_epsilon` is what the `ledger` adds up to. `person` is the column of the unit.
    """

    epsilon: float | None
    training_epsilon: float | None
    delta: float
    person: str | None
    terms: tuple[str, ...]
    stages: tuple[Entry, ...]
    ledger: tuple[Charge, ...]

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> "Statement":
        stages = tuple(Entry(**entry) for entry in saved["stages"])
        ledger = tuple(Charge(**entry) for entry in saved["ledger"])
        epsilons = [saved[key] for key in ("epsilon", "training_epsilon") if saved[key] is not None]
        costs = [cost for charge in ledger for cost in list(vars(charge).values())[1:]]
        figures = numbers([saved["delta"], *epsilons, *costs], (None,), "ε and δ", np.float64)
        intact(figures.min() >= 0 and figures[0] < 1, "ε or δ is out of range")
        plain = {key: saved[key] for key in ("epsilon", "training_epsilon", "delta", "person")}
        return cls(**plain, terms=texts(saved["terms"], "the terms"), stages=stages, ledger=ledger)
