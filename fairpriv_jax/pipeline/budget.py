"""The limits that a user asks for, and each stage's share of them. Nothing here reads a row."""

from dataclasses import dataclass

from fairpriv_jax.core import pytree
from fairpriv_jax.errors import require
from fairpriv_jax.fairness import Limit, Metric, Rule, Stage, Transform
from fairpriv_jax.fairness.metrics import strata
from fairpriv_jax.model import Categorical, Numeric
from fairpriv_jax.pipeline.ledger import Allowance, Ledger
from fairpriv_jax.pipeline.rows import Declared, Undeclared

# Shares of the budget's 1/σ², in which Gaussian releases add up. DP-SGD gets what is left.
# Where there are two, a large table needs only the first, and a small one gets up to the second.
_LABELS = 0.01, 0.05
_GROUPS = 0.02, 0.06
_KINDS = 0.015, 0.06
BOUNDS_SHARE, CATEGORIES_SHARE = 0.08, 0.15  # at most
_SURVEY = 0.18  # at most, for both of those while some column's kind is unknown
_SCREENING = 0.25
_SCALES = 0.07
_RELATIONS, _MANY_COLUMNS = 0.05, 18  # with more columns, up to twice that share
_CALIBRATION = 0.004, 0.05
_BEFORE = 0.1  # for all stages before training
_LIMIT = 0.165  # for the stage after training, or the counts during it
_ALL_COUNTS = 0.7  # at most; past that, every share shrinks

# Shares of δ, for naming values that the user did not.
_LABELS_DELTA, _GROUPS_DELTA, _CATEGORIES_DELTA = 0.05, 0.05, 0.15

# Noise as a share of the people, at which a release has no use for more of the budget.
_ENOUGH_FOR_NAMES, _ENOUGH_FOR_KINDS, _ENOUGH_FOR_SURVEY = 1 / 80, 1 / 50, 1 / 2000

_ENOUGH_FOR_CALIBRATION = 1 / 700

# In people over the budget's noise multiplier.
SIGNAL_FOR_PAIRS, _SIGNAL_FOR_WHITENING = 2500, 500
_SIGNAL_FOR_A_COLUMN = 200  # to find its bounds; k columns need √k times as much
_FEWEST_SCREENED = 8
_MOST_ROW_WEIGHT = 4

MOST_EPSILON = 50
SCREENING = "Screening of columns"
SURVEY_ROUNDS = 3  # histograms for each numeric column's bounds


@dataclass(frozen=True)
class Budget:
    """Without a `delta`, it follows from the noisy count of people."""

    epsilon: float
    delta: float | None
    max_gap: float
    metric: Metric

    def __post_init__(self) -> None:
        require(
            0.01 <= self.epsilon <= MOST_EPSILON,
            f"epsilon must be from 0.01 to {MOST_EPSILON}, not {self.epsilon:g}.",
        )
        require(0 <= self.max_gap <= 1, f"max_gap must be from 0 to 1, not {self.max_gap:g}.")
        strata(self.metric)

    @property
    def limit(self) -> Limit:
        return Limit(self.max_gap, self.metric)

    def check_delta(self, people: int) -> None:
        require(
            self.delta is None or 1e-9 <= self.delta < 1 / people,
            f"delta must be from 1e-9 to below 1/people, or {1 / people:.2g}, not {self.delta}.",
        )


@pytree
class Stages:
    """With no stage `after` it, training itself meets `limit`, and the model is group-blind."""

    limit: Limit
    before: tuple[Stage[Transform], ...]
    after: Stage[Rule] | None

    @property
    def group_blind(self) -> bool:
        return self.after is None

    @property
    def reads_rows(self) -> bool:
        return any(stage.reads_rows for stage in self.named().values())

    def named(self) -> dict[str, Stage]:
        """Each stage, under its name in the ledger."""
        named: dict[str, Stage] = {}
        for stage in self.before:
            name = f"Before training: {type(stage).__name__}"
            named[f"{name} {len(named) + 1}" if name in named else name] = stage
        if self.after is not None:
            named[f"After training: {type(self.after).__name__}"] = self.after
        return named


@dataclass(frozen=True)
class Allowances:
    """Each is None where there is nothing for it to find."""

    labels: Allowance | None
    groups: Allowance | None
    kinds: Allowance | None
    screening: Allowance | None
    survey: Allowance | None
    scales: Allowance
    relations: Allowance | None
    before: tuple[Allowance, ...]
    limit: Allowance
    calibration: Allowance
    most_columns: int  # that screening leaves


def row_weight(declared: Declared) -> int:
    """The most rows that a person stands for in calibration, whose noise grows with that."""
    return min(declared.max_rows, _MOST_ROW_WEIGHT)


def allot(ledger: Ledger, declared: Declared, stages: Stages, *, is_additive: bool) -> Allowances:
    """Charges the ledger for every count that a run may release."""

    def needed(shares: tuple[float, float], enough: float, histograms: int = 1) -> float:
        share = histograms * (ledger.noise_multiplier / (enough * ledger.people)) ** 2
        return min(max(share, shares[0]), shares[1])

    columns = declared.columns
    undeclared = sum(isinstance(c, Undeclared) for c in columns)
    unbounded = sum(isinstance(c, Numeric) and c.knots is None for c in columns)
    unlisted = sum(isinstance(c, Categorical) and c.categories is None for c in columns)

    signal = ledger.people / ledger.noise_multiplier
    most_columns = max(int((signal / _SIGNAL_FOR_A_COLUMN) ** 2), _FEWEST_SCREENED)
    unknown = undeclared + unbounded + unlisted
    wanted: dict[str, tuple[float, float]] = {}  # shares of 1/σ² and of δ
    if None in declared.label_values:
        wanted["Label values"] = needed(_LABELS, _ENOUGH_FOR_NAMES), _LABELS_DELTA
    if declared.group_names is None:
        wanted["Group names"] = needed(_GROUPS, _ENOUGH_FOR_NAMES), _GROUPS_DELTA
    if undeclared or declared.decimal is None:
        share = needed(_KINDS, _ENOUGH_FOR_KINDS, undeclared) if undeclared else _KINDS[0] / 3
        wanted["Column kinds and decimal mark"] = share, 0.0
    if unknown > 6 * most_columns or len(columns) > 24 * most_columns:
        wanted[SCREENING] = _SCREENING, 0.0
    if unknown:
        most = BOUNDS_SHARE * bool(unbounded) + CATEGORIES_SHARE * bool(unlisted)
        histograms = SURVEY_ROUNDS * (undeclared + unbounded) + unlisted
        share = needed((0.0, _SURVEY if undeclared else most), _ENOUGH_FOR_SURVEY, histograms)
        wanted["Bounds and categories"] = share, _CATEGORIES_DELTA * bool(undeclared or unlisted)
    wanted["Feature scales"] = _SCALES, 0.0
    mostly_numbers = 2 * sum(isinstance(c, Categorical) for c in columns) < len(columns)
    least_signal = _SIGNAL_FOR_WHITENING if mostly_numbers else SIGNAL_FOR_PAIRS
    if is_additive and len(columns) > 1 and signal > least_signal:
        many = min(max(len(columns) / _MANY_COLUMNS, 1), 2) if signal > SIGNAL_FOR_PAIRS else 1
        wanted["Correlations, codes and pairs"] = _RELATIONS * many, 0.0
    *before, limit = [*stages.named(), *["Gap constraint"] * stages.group_blind]
    wanted |= {name: (_BEFORE / len(before), 0.0) for name in before}
    wanted[limit] = _LIMIT, 0.0
    wanted["Calibration"] = (
        needed(_CALIBRATION, _ENOUGH_FOR_CALIBRATION / row_weight(declared)),
        0.0,
    )

    scale = min(_ALL_COUNTS / sum(share for share, _ in wanted.values()), 1.0)
    own = {
        name: ledger.reserve(name, scale * share, delta) for name, (share, delta) in wanted.items()
    }
    return Allowances(
        labels=own.get("Label values"),
        groups=own.get("Group names"),
        kinds=own.get("Column kinds and decimal mark"),
        screening=own.get(SCREENING),
        survey=own.get("Bounds and categories"),
        scales=own["Feature scales"],
        relations=own.get("Correlations, codes and pairs"),
        before=tuple(own[name] for name in before),
        limit=own[limit],
        calibration=own["Calibration"],
        most_columns=most_columns,
    )
