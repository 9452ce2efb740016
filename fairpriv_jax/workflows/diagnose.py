"""`diagnose`: does privacy noise hurt or help fairness on this data?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from fairpriv_jax import chernoff
from fairpriv_jax.data import Table
from fairpriv_jax.data.loading import load_table
from fairpriv_jax.data.sources import Source
from fairpriv_jax.data.writing import to_csv
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.keywords import takes
from fairpriv_jax.ratio import Logistic, NaiveBayes, RatioEstimator
from fairpriv_jax.report import Answers, Section, on_diagnosis
from fairpriv_jax.workflows.options import DiagnoseOptions
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.run import run_keys
from fairpriv_jax.workflows.samples import group_samples

_CLASSIFIERS: dict[str, RatioEstimator] = {"logistic": Logistic(), "naive-bayes": NaiveBayes()}


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """What `diagnose` returns.

    Attributes:
        curves: Chernoff information, with a row for each group and noise level.
        differences: Its signed difference and the verdict, for each pair of groups.
        trade_offs: The fairness-accuracy curves at each noise level.
        slopes: The accuracy that those lose for each unit of gap.
    """

    TITLE = "Diagnosis"
    FILES = ("chernoff.csv", "chernoff_difference.csv", "fairness_accuracy.csv", "slopes.csv")

    curves: pd.DataFrame
    differences: pd.DataFrame
    trade_offs: pd.DataFrame
    slopes: pd.DataFrame
    features: tuple[str, ...]
    omissions: tuple[str, ...]
    options: DiagnoseOptions

    def answers(self) -> Answers:
        return on_diagnosis.answers(self.differences, self._left_out(), self.omissions)

    def settings(self) -> dict[str, dict[str, object]]:
        names = "noise_variances", "components", "classifier", "metric", "seed"
        estimator = self.options.estimator
        shown = {
            "features": ", ".join(self.features),
            "estimator": "default" if estimator is None else type(estimator).__name__,
        }
        return {"Diagnosis": shown | {name: getattr(self.options, name) for name in names}}

    def sections(self) -> list[Section]:
        options = self.options
        return [
            on_diagnosis.information_section(
                self.curves, self.differences, self.features, self._left_out(), options.components
            ),
            on_diagnosis.cost_section(
                self.trade_offs, self.slopes, options.classifier, options.metric.upper()
            ),
        ]

    def contents(self) -> dict[str, str]:
        tables = self.curves, self.differences, self.trade_offs, self.slopes
        return dict(zip(self.FILES, map(to_csv, tables), strict=True))

    def _left_out(self) -> list[str]:
        return [c.name for c in self.table.layout.columns if c.name not in self.features]


@takes(DiagnoseOptions)
def diagnose(data: Source, options: DiagnoseOptions) -> Diagnosis:
    """Estimates each group's Chernoff information under input noise. The result is not private.

    Args:
        data: A table, as for `data.load`, or its result.

    Returns:
        The curves and a verdict for each pair of groups, with `findings()` and `plot()`.

    Example:
        >>> diagnosis = fairpriv_jax.diagnose("adult", noise_variances=[0.5, 2])  # doctest: +SKIP
        >>> diagnosis.curves.group.tolist()  # doctest: +SKIP
        ['Female', 'Female', 'Male', 'Male']
    """
    require(
        options.classifier in _CLASSIFIERS,
        f"classifier {options.classifier!r} is not logistic or naive-bayes.",
    )
    return run_diagnosis(run_keys(options.seed).diagnose, load_table(data, options), options)


def run_diagnosis(key: PRNGKeyArray, table: Table, options: DiagnoseOptions) -> Diagnosis:
    levels = _levels(options.noise_variances)
    samples = group_samples(table, options.features, options.components)
    pairs = list(samples.pairs.values())
    trade_off_key, chernoff_key = jax.random.split(key)
    trade_off = chernoff.trade_off_curves(
        trade_off_key,
        pairs,
        levels,
        classifier=_CLASSIFIERS[options.classifier],
        metric=options.metric,
    )
    stacked = chernoff.noise_curves(
        chernoff_key,
        pairs,
        levels,
        estimator=chernoff.Recipe() if options.estimator is None else options.estimator,
        progress=options.progress("Estimating Chernoff information"),
    )
    # A value that is not reliable is shown as its lower bound.
    stacked = replace(stacked, value=np.where(stacked.reliable, stacked.value, stacked.lower))  # type: ignore[arg-type]
    estimates = {name: _at(stacked, index) for index, name in enumerate(samples.pairs)}
    curves = [
        _curve(levels, curve, group=name).assign(
            u=curve.u, reason=[_at(curve, i).reason for i in range(len(levels))]
        )
        for name, curve in estimates.items()
    ]
    differences = []
    privileged = None if table.privileged is None else table.layout.group_names[table.privileged]
    for first, second in combinations(sorted(estimates, key=lambda name: name == privileged), 2):
        difference = chernoff.signed_difference(estimates[first], estimates[second])
        curve = _curve(levels, difference, groups=f"{first} − {second}")
        differences.append(
            curve.assign(verdict=str(chernoff.verdict(difference)), first=first, second=second)
        )
    return Diagnosis(
        table,
        pd.concat(curves, ignore_index=True),
        pd.concat(differences, ignore_index=True),
        *_trade_off_tables(levels, trade_off),
        samples.features,
        samples.omissions,
        options,
    )


def _levels(given: Sequence[float] | str) -> list[float]:
    try:
        return sorted(set(map(float, given.split(",") if isinstance(given, str) else given)))
    except ValueError as error:
        raise InputError(
            f"--noise-variances takes numbers separated by commas, not {given!r}."
        ) from error


def _trade_off_tables(
    levels: list[float], curves: chernoff.TradeOff
) -> tuple[pd.DataFrame, pd.DataFrame]:
    points = {
        "noise_variance": np.repeat(levels, curves.gap.shape[1]),
        "gap": curves.gap.ravel(),
        "one_group_accuracy": curves.one_group.ravel(),
        "front_accuracy": curves.front.ravel(),
    }
    slopes = {
        "noise_variance": levels,
        "unconstrained_gap": curves.gap[:, -1],
        "unconstrained_accuracy": curves.front[:, -1],
        "one_group_slope": curves.slope(curves.one_group),
        "front_slope": curves.slope(curves.front),
    }
    return pd.DataFrame(points), pd.DataFrame(slopes)


def _at(estimates: chernoff.Estimate, index: int) -> chernoff.Estimate:
    return jax.tree.map(lambda leaf: leaf[index], estimates)


def _curve(
    levels: list[float], curve: chernoff.Estimate | chernoff.Difference, **name: str
) -> pd.DataFrame:
    fields = {field: getattr(curve, field) for field in ("value", "lower", "upper", "reliable")}
    return pd.DataFrame({**name, "noise_variance": levels, **fields})
