"""Each workflow's options, for its function, its command and its docs. JAX is not imported."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from fairpriv_jax.choices import Metric, Rate, Strategy
from fairpriv_jax.data.table_options import FileOptions, Names, TableOptions
from fairpriv_jax.keywords import Keywords, option
from fairpriv_jax.progress import Display, no_display

After = Literal["thresholds", "reject-option"]
Preset = Literal["covered", "paper"]


@dataclass(frozen=True, kw_only=True)
class Limits(Keywords):
    epsilon: float = option("The largest ε, for all stages together.", 1.0)
    max_gap: float = option("The limit on the gap between groups.", 0.05)


@dataclass(frozen=True, kw_only=True)
class RunOptions(TableOptions):
    seed: int | None = option("Repeats a run. Never release a model made with one.", min=0)
    progress: Display = option(
        "Called with each stage's name, for a callback that gets the work done and in all.",
        no_display,
        cli=None,
    )


@dataclass(frozen=True, kw_only=True)
class BudgetOptions(Limits, RunOptions):
    delta: float | None = option("δ. By default 1e-5, or less for a large table.")


@dataclass(frozen=True, kw_only=True)
class LearningOptions(BudgetOptions):
    metric: Metric = option(
        "The gap: in positive rates, one minus their ratio, in true-positive rates, or the larger "
        "of that and false-positive rates.",
        "parity",
    )
    model: Any = option(
        "A flax linen module from a vector of inputs to one logit. By default, a scorecard.",
        cli=None,
    )
    optimizer: Any = option("An optax optimiser, in place of the learner's own.", cli=None)
    learning_rate: float | None = option("The first learning rate of the learner's own optimiser.")
    epochs: float | None = option("How often DP-SGD samples each person, on average.")
    batch_size: int | None = option("The expected count of people in one step of DP-SGD.")
    max_grad_norm: float | None = option("The norm to which each person's gradient is clipped.")

    def settings(self) -> dict[str, Any]:
        """Those that replace the learner's defaults."""
        names = "epochs", "batch_size", "max_grad_norm"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


@dataclass(frozen=True, kw_only=True)
class TrainOptions(LearningOptions):
    group_blind: bool = option("Meet the limit with no group at prediction.", False)
    cost_ratio: float | None = option(
        "What a missed positive costs, in false alarms. By default 1.", metavar="R"
    )
    accept_share: float | None = option(
        "Give this share of the people the positive label, under the same limit.", metavar="S"
    )
    monotone: str | Mapping[str, str] | None = option(
        "Numeric columns with which the score may only rise, or only fall.",
        cli=str,
        metavar="A:up,B:down",
    )
    repair: float = option("From 0 to 1: how far to even out numeric columns across groups.", 0.0)
    reweigh: bool = option("Weight rows so that label and group are independent.", False)
    before: Sequence[Any] = option("Further stages to run before training.", (), cli=None)
    after: Any = option(
        "The stage after training. By default, a threshold for each group.", cli=After
    )
    from_search: str | Path | None = option(
        "Use the settings of this search's best trial within the limits. The model then has no ε.",
        cli=Path,
        metavar="DIR",
    )
    trial: int | None = option("Use this trial of that search.")
    test: Any = option("Test rows. By default, a fifth of the table.", cli=str, metavar="FILE")


@dataclass(frozen=True, kw_only=True)
class SearchOptions(LearningOptions):
    trials: int | None = option("How many settings to try. By default 128, or the paper's count.")
    strategy: Strategy = option("How settings are chosen.", "ehvi")
    preset: Preset = option("train's pipeline, which ε covers, or the PFairDP paper's.", "covered")
    config: str | Path | None = option(
        "A TOML file with the domain, metric or reference point.", cli=Path
    )
    out: str | os.PathLike[str] | None = option(
        "A folder for each batch and then the results. The same call resumes from it.", cli=None
    )
    overwrite: bool = option("Replace results that are in that folder.", False, cli=None)


@dataclass(frozen=True, kw_only=True)
class StudyOptions(BudgetOptions):
    trials: int = option("How many settings the search tries.", 64)


@dataclass(frozen=True, kw_only=True)
class DiagnoseOptions(RunOptions):
    features: Names | None = option("By default, the numeric columns.", cli=str, metavar="A,B")
    noise_variances: Sequence[float] | str = option(
        "In standardised units.", "0,0.05,0.1,0.25,0.5,1,2,4", cli=str, metavar="0.1,0.5"
    )
    components: int | None = option("Use only this many principal components.", min=1)
    estimator: Any = option("A density-ratio estimator, or a `chernoff.Recipe`.", cli=None)
    classifier: Literal["logistic", "naive-bayes"] = option(
        "For the fairness-accuracy curves.", "logistic"
    )
    metric: Rate = option("The rate whose gap those curves show.", "tpr")


@dataclass(frozen=True, kw_only=True)
class PredictOptions(FileOptions):
    scores: bool = option("Add each row's probability of the positive label.", False)
    reasons: int = option("Add so many of the columns that most lowered each score.", 0, min=0)
    module: Any = option("The flax module, for a network that is not built in.", cli=None)
