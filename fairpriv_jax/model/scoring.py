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
class PairScores:
    """A score for each two bins of two columns."""

    columns: list[int]
    bins: list[np.ndarray]  # of each column's cells
    shares: np.ndarray  # of the people, in each column's bins
    scores: np.ndarray

    def bins_at(self, places: np.ndarray) -> tuple[np.ndarray, ...]:
        both = zip(self.columns, self.bins, strict=True)
        return tuple(bins[_within(bins, places[:, at]).astype(np.intp)] for at, bins in both)

    def contributions(self, places: np.ndarray) -> np.ndarray:
        """Each column's Shapley value, against a person whose two columns are drawn apart."""
        (first, second), (shares, others) = self.bins_at(places), self.shares
        whole = self.scores[first, second] - shares @ self.scores @ others
        lead = (self.scores @ others)[first] - (shares @ self.scores)[second]
        return np.column_stack([whole + lead, whole - lead]) / 2

    @classmethod
    def from_saved(cls, saved: dict[str, Any], columns: Sequence[Column]) -> "PairScores":
        both, size = saved["columns"], len(saved["scores"])
        intact(len(set(both) & set(range(len(columns)))) == len(both) == 2, "a pair has no columns")
        bins = [
            numbers(own, (cell_count(columns[index]),), "a pair's bins").astype(np.intp)
            for own, index in zip(saved["bins"], both, strict=True)
        ]
        intact(all(0 <= own.min() <= own.max() < size for own in bins), "a pair has no such bin")
        shares = numbers(saved["shares"], (2, size), "a pair's shares")
        return cls(both, bins, shares, numbers(saved["scores"], (size, size), "a pair's scores"))


@dataclass(frozen=True)
class ScoreTables:
    """An additive model, with a score for each cell of each column, and for a few pairs."""

    scores: list[np.ndarray]
    intercept: np.ndarray
    pairs: list[PairScores]
    means: np.ndarray  # of each column's score, over the people

    def logits(self, places: np.ndarray) -> np.ndarray:
        total = np.full(len(places), self.intercept)
        for scores, column in zip(self.scores, places.T, strict=True):
            total += _looked_up(scores, column)
        for pair in self.pairs:
            total += pair.scores[pair.bins_at(places)]
        return total

    def contributions(self, places: np.ndarray) -> np.ndarray:
        """What each column adds to each row's logit, over the average person's."""
        parts = np.empty(places.shape, np.float32, order="F")
        for own, scores, column in zip(parts.T, self.scores, places.T, strict=True):
            own[:] = _looked_up(scores, column)
        for pair in self.pairs:
            parts[:, pair.columns] += pair.contributions(places)
        return parts - self.means

    def saved(self) -> dict[str, Any]:
        return {"learner": "scorecard", **vars(self), "pairs": list(map(vars, self.pairs))}

    @classmethod
    def from_saved(cls, saved: dict[str, Any], columns: Sequence[Column]) -> "ScoreTables":
        intact(len(saved["scores"]) == len(columns), "the scores do not match the columns")
        scores = [
            numbers(own, (cell_count(column),), "the scores")
            for own, column in zip(saved["scores"], columns, strict=True)
        ]
        return cls(
            scores,
            numbers(saved["intercept"], (), "the scores"),
            [PairScores.from_saved(pair, columns) for pair in saved["pairs"]],
            numbers(saved["means"], (len(columns),), "the scores' means"),
        )


def _looked_up(scores: np.ndarray, places: np.ndarray) -> np.ndarray:
    places = _within(scores, places)
    cells = places.astype(np.intp)
    return scores[cells] + (places - np.floor(places)) * np.diff(scores, append=scores[-1])[cells]


def _within(cells: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.fmin(np.maximum(places, 0), len(cells) - 1)  # NaN goes to the last cell
