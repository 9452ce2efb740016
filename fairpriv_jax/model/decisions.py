"""What fairness stages leave in a model: moves of the places, and a rule on the logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fairpriv_jax.model.checks import flag, intact, numbers, rising


class Mover(Protocol):
    def moved(self, places: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """New places in the numeric columns."""

    def saved(self) -> dict[str, Any]: ...


class Decider(Protocol):
    def margins(self, logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Positive where a row gets the positive label."""

    def saved(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class Moves:
    """Takes each column's knots to its named groups' targets. Other groups stay where they are."""

    knots: np.ndarray  # by column
    targets: np.ndarray  # by column and group

    def moved(self, places: np.ndarray, groups: np.ndarray) -> np.ndarray:
        places = places.copy(order="F")
        for group in range(self.targets.shape[1]):
            members = np.flatnonzero(groups == group)
            for column, knots, targets in zip(places.T, self.knots, self.targets, strict=True):
                column[members] = np.interp(column[members], knots, targets[group])
        return places

    def saved(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_saved(cls, saved: dict[str, Any], columns: int, groups: int) -> "Moves":
        knots = rising(numbers(saved["knots"], (columns, None), "a repair's knots"))
        intact(knots.size, "a repair has no knots")
        shape = columns, groups, knots.shape[1]
        return cls(knots, numbers(saved["targets"], shape, "a repair's targets"))


@dataclass(frozen=True)
class Cuts:
    """A threshold on the logit for each named group, and a `common` one for everyone else."""

    logits: np.ndarray
    common: np.ndarray
    supported: Sequence[bool]
    feasible: bool

    def margins(self, logits: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return logits - np.append(self.logits, self.common)[groups]

    def saved(self) -> dict[str, Any]:
        return vars(self)

    @classmethod
    def from_saved(cls, saved: dict[str, Any], groups: int) -> "Cuts":
        supported = [flag(entry, "supported") for entry in saved["supported"]]
        intact(len(supported) == groups, "the thresholds do not match the groups")
        return cls(
            numbers(saved["logits"], (groups,), "the thresholds"),
            numbers(saved["common"], (), "the thresholds"),
            supported,
            flag(saved["feasible"], "feasible"),
        )
