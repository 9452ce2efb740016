"""A trained model, whose stages may be of any kind."""

from dataclasses import asdict, dataclass

import numpy as np

from fairpriv_jax.core import compiled_if_possible
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Remapping, Thresholds
from fairpriv_jax.pipeline.classifier import Classifier, Structure
from fairpriv_jax.pipeline.encoding import encode
from fairpriv_jax.pipeline.released import Released, Statement
from fairpriv_jax.pipeline.rows import Layout, Values


@dataclass(frozen=True)
class Model:
    """Public facts and the outputs of private mechanisms, and nothing else."""

    layout: Layout
    classifier: Classifier
    statement: Statement
    group_blind: bool

    def decide(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """True where a row gets the positive label, exactly as its saved file would decide."""
        if self._can_be_saved():
            return self.released().decide(values, groups)
        decide = compiled_if_possible(Classifier.decide, self.classifier)
        return np.asarray(
            decide(self.classifier, encode(self.layout.columns, values), groups), bool
        )

    def released(self) -> Released:
        require(
            self._can_be_saved(),
            "A model with a stage of its own kind predicts in memory, but cannot be saved. "
            "Have the stage return a Remapping, Weights or Thresholds.",
        )
        classifier = self.classifier
        return Released(
            self.statement,
            self.layout,
            self.group_blind,
            [asdict(part) for part in classifier.transforms],  # type: ignore[call-overload]
            np.split(classifier.table, np.cumsum(classifier.structure.sizes)[:-1]),
            np.asarray(classifier.intercept),
            asdict(classifier.rule),  # type: ignore[call-overload]
        )

    def to_json(self) -> str:
        return self.released().to_json()

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        file = Released.from_json(text)
        classifier = Classifier(
            Structure.of(file.layout),
            tuple(Remapping(**fields) for fields in file.remappings),
            np.concatenate(file.scores),  # type: ignore[arg-type]
            file.intercept,  # type: ignore[arg-type]
            Thresholds(**file.thresholds),
        )
        return cls(file.layout, classifier, file.statement, file.group_blind)

    def _can_be_saved(self) -> bool:
        parts = *self.classifier.transforms, self.classifier.rule
        return all(type(part) in (Remapping, Thresholds) for part in parts)
