"""What a learner leaves in a model: a way from places to logits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from fairpriv_jax.model.checks import intact, numbers
from fairpriv_jax.model.encoding import cell_count
from fairpriv_jax.model.layout import Column


class Scorer(Protocol):
    def logits(self, places: np.ndarray) -> np.ndarray: ...

    def saved(self) -> dict[str, Any]:
        """Its keys of the model's file, among them the `learner` that reads them."""


@dataclass(frozen=True)
class ScoreTables:
    """An additive model, with a score for each cell of each column."""

    scores: list[np.ndarray]
    intercept: np.ndarray

    def logits(self, places: np.ndarray) -> np.ndarray:
        total = np.full(len(places), self.intercept)
        for scores, column in zip(self.scores, places.T, strict=True):
            column = np.fmin(np.maximum(column, 0), len(scores) - 1)  # NaN goes to the last cell
            cells = column.astype(np.intp)
            total += scores[cells]
            total += (column - np.floor(column)) * np.diff(scores, append=scores[-1])[cells]
        return total

    def saved(self) -> dict[str, Any]:
        return {"learner": "scorecard", **vars(self)}

    @classmethod
    def from_saved(cls, saved: dict[str, Any], columns: Sequence[Column]) -> "ScoreTables":
        intact(len(saved["scores"]) == len(columns), "the scores do not match the columns")
        scores = [
            numbers(own, (cell_count(column),), "the scores")
            for own, column in zip(saved["scores"], columns, strict=True)
        ]
        return cls(scores, numbers(saved["intercept"], (), "the scores"))
