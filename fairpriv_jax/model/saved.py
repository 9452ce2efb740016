"""A trained model, and the JSON that holds it."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fairpriv_jax.errors import InputError, require
from fairpriv_jax.model.checks import flag, intact
from fairpriv_jax.model.decisions import Cuts, Decider, Mover, Moves
from fairpriv_jax.model.encoding import encode, stage_columns
from fairpriv_jax.model.layout import Layout, Values
from fairpriv_jax.model.migrations import VERSION, migrated
from fairpriv_jax.model.network import SavedNetwork
from fairpriv_jax.model.risk import Calibration
from fairpriv_jax.model.scoring import Scorer, ScoreTables
from fairpriv_jax.model.statement import Statement

MODEL = "release/model.json"
FORMAT = "fairpriv-model"
_SCORERS: dict[str, Any] = {"scorecard": ScoreTables.from_saved, "network": SavedNetwork.from_saved}
_CHUNK_CELLS = 2**20  # scored at once


@dataclass(frozen=True)
class Model:
    """What the user typed, the table's header and accounted noisy releases, and nothing else.

    Attributes:
        statement: Its ε and δ, and what they cover.
        layout: Its label, groups and columns.
        group_blind: Whether it predicts without the group.

    Example:
        >>> model = fairpriv_jax.train("adult").model
        >>> Model.from_json(model.to_json()).layout.group_names
        ('Female', 'Male')
    """

    statement: Statement
    layout: Layout
    group_blind: bool
    movers: tuple[Mover, ...]
    scorer: Scorer
    decider: Decider
    calibration: Calibration

    def margins(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """How far each row's logit lies above its threshold. A positive one is accepted."""
        return self.decider.margins(self.logits(values, groups), groups)

    def logits(self, values: Values, groups: np.ndarray) -> np.ndarray:
        """Each row's score, before any threshold."""
        return self.over_places(self.scorer.logits, values, groups)

    def over_places(
        self, function: Callable[[np.ndarray], np.ndarray], values: Values, groups: np.ndarray
    ) -> np.ndarray:
        """`function` of the rows as the scorer sees them, a few thousand at a time."""
        columns = self.layout.columns
        numeric, size = stage_columns(columns), _CHUNK_CELLS // max(len(columns), 16)

        def of_chunk(start: int) -> np.ndarray:
            rows = slice(start, start + size)
            places = np.empty((len(groups[rows]), len(columns)), np.float32, order="F")
            encode(columns, {name: column[rows] for name, column in values.items()}, places)
            for mover in self.movers:
                places[:, numeric] = mover.moved(places[:, numeric], groups[rows])
            return function(places)

        with ThreadPoolExecutor() as pool:
            parts = list(pool.map(of_chunk, range(0, len(groups) or 1, size)))
        return np.concatenate(parts)

    def to_json(self) -> str:
        """The text of `release/model.json`."""
        saved = {
            "format": FORMAT,
            "version": VERSION,
            "statement": asdict(self.statement),
            "layout": asdict(self.layout),
            "group_blind": self.group_blind,
            "remappings": [mover.saved() for mover in self.movers],
            **self.scorer.saved(),
            "thresholds": self.decider.saved(),
            "calibration": vars(self.calibration),
        }
        return json.dumps(saved, indent=1, allow_nan=False, default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: str | bytes) -> "Model":
        """Opens a file of any released version. A damaged one raises `InputError`."""
        try:
            saved = json.loads(text)
            require(saved["format"] == FORMAT, "The file is not a fairpriv model.")
            return cls._from_saved(migrated(saved))
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise InputError(f"The model file is damaged: {error!r:.150}.") from error

    @classmethod
    def _from_saved(cls, saved: dict[str, Any]) -> "Model":
        layout = Layout.from_saved(saved["layout"])
        numeric, groups = len(stage_columns(layout.columns)), len(layout.group_names)
        intact(isinstance(saved["remappings"], list), "the repairs must be a list")
        return cls(
            Statement.from_saved(saved["statement"]),
            layout,
            flag(saved["group_blind"], "group_blind"),
            tuple(Moves.from_saved(moves, numeric, groups) for moves in saved["remappings"]),
            _SCORERS[saved["learner"]](saved, layout.columns),
            Cuts.from_saved(saved["thresholds"], groups),
            Calibration.from_saved(saved["calibration"], groups),
        )


def find_model(path: str | Path) -> Path:
    """The model file, given itself, its folder, or the folder of the whole run."""
    places = [Path(path), Path(path, MODEL), Path(path, Path(MODEL).name)]
    found = [place for place in places if place.is_file()]
    require(found, f"There is no model at {path}; give the folder that train or study wrote.")
    return found[0]
