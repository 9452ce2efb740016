"""`diagnose`: does privacy noise hurt or help fairness on this data?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Unpack

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from fairpriv_jax import chernoff
from fairpriv_jax.chernoff import Verdict
from fairpriv_jax.data import Roles, Source, Table, load
from fairpriv_jax.data.cells import listed
from fairpriv_jax.data.files import to_csv
from fairpriv_jax.errors import require
from fairpriv_jax.ratio import Logistic, NaiveBayes, RatioEstimator
from fairpriv_jax.report import Figure, Section, figures
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import run_keys
from fairpriv_jax.workflows.samples import group_samples

NOISE_VARIANCES = (0.0, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)

_MEANINGS = {
    Verdict.RISES: "rises with noise, so input noise makes fairness harder to reach",
    Verdict.FALLS: "falls with noise, so input noise makes the groups more alike",
    Verdict.CROSSES: "changes sign, so input noise changes which group is easier to classify",
    Verdict.FLAT: "stays flat, so input noise affects the groups alike",
    Verdict.CANNOT_TELL: "shows no trend that these rows can resolve",
}


_CLASSIFIERS: dict[str, RatioEstimator] = {"logistic": Logistic(), "naive-bayes": NaiveBayes()}
_RECIPE = chernoff.Recipe()


@dataclass(frozen=True)
class Options:
    features: Sequence[str] | None = None
    noise_variances: Sequence[float] = NOISE_VARIANCES
    components: int | None = None
    estimator: RatioEstimator | chernoff.Recipe = _RECIPE
    classifier: str = "logistic"
    metric: chernoff.Metric = "tpr"


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """`curves` has a row for each group and noise level, `differences` for each pair of groups."""

    TITLE = "Diagnosis"
    FILES = ("chernoff.csv", "chernoff_difference.csv", "fairness_accuracy.csv", "slopes.csv")

    curves: pd.DataFrame
    differences: pd.DataFrame
    trade_offs: pd.DataFrame
    slopes: pd.DataFrame
    features: tuple[str, ...]
    omissions: tuple[str, ...]
    options: Options

    def findings(self) -> list[str]:
        lines = []
        for name, curve in self.differences.groupby("groups", sort=False):
            line = f"The Chernoff difference {name} {_MEANINGS[curve.verdict.iloc[0]]}."
            if len(sound := curve[curve.reliable]):
                ends = sound.iloc[[0, -1]].drop_duplicates().itertuples()
                points = [
                    f"{p.value:.3f} ({p.lower:.3f} to {p.upper:.3f}) "
                    f"at variance {p.noise_variance:g}"
                    for p in ends
                ]
                line += f" It is {', and '.join(points)}."
            lines.append(line)
        if others := self._left_out():
            lines.append(f"The diagnosis leaves out the columns {listed(others, 8)}.")
        return [*lines, *self.omissions]

    def _left_out(self) -> list[str]:
        return [c.name for c in self.table.layout.columns if c.name not in self.features]

    def sections(self) -> list[Section]:
        notes = [
            "Chernoff information measures how well the best classifier could separate a group's "
            "positive rows from its negative ones. The more two groups differ in it, the more "
            "accuracy it costs to equalise their error rates. The curves add Gaussian noise to "
            "the features, which is not the same noise as DP-SGD's.",
            f"Columns used, standardised: {', '.join(self.features)}. "
            f"Left out: {', '.join(self._left_out()) or 'none'}.",
        ]
        if self.options.components:
            notes.append(f"Noise goes on the top {self.options.components} principal components.")
        figure = Figure(
            figures.chernoff_curves(self.curves, self.differences),
            "Bands are 95% intervals. A triangle is only a lower bound; the table says why.",
        )
        rate = self.options.metric.upper()
        method = (
            f"Each group has its own {self.options.classifier} classifier, fitted and scored on "
            f"separate noisy rows. A curve shows the accuracy left as the {rate} gap closes, and "
            "its slope is the accuracy lost for each unit of gap. Holding the best-off group's "
            "threshold still can make noise look as if it gave fairness for free; the best front "
            "moves every threshold."
        )
        costs = Figure(
            figures.fairness_accuracy(self.trade_offs, rate),
            "Each colour is a noise variance. The lower row has a log scale.",
        )
        return [
            Section("Does noise hurt fairness?", notes, [figure], [("Estimates", self.curves)]),
            Section(
                "What does closing the gap cost?", [method], [costs], [("Slopes", self.slopes)]
            ),
        ]

    def contents(self) -> dict[str, str]:
        tables = self.curves, self.differences, self.trade_offs, self.slopes
        return dict(zip(self.FILES, map(to_csv, tables), strict=True))


def diagnose(
    data: Source,
    *,
    features: Sequence[str] | None = None,
    noise_variances: Sequence[float] = NOISE_VARIANCES,
    components: int | None = None,
    estimator: RatioEstimator | chernoff.Recipe = _RECIPE,
    classifier: str = "logistic",
    metric: chernoff.Metric = "tpr",
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Diagnosis:
    """Estimates each group's Chernoff information under input noise. The result is not private.

    `features` defaults to the numeric columns, and `components` reduces them by PCA. Variances are
    in standardised units. `classifier` and `metric` are for the fairness-accuracy curves.
    """
    require(
        classifier in _CLASSIFIERS, f"classifier {classifier!r} is not logistic or naive-bayes."
    )
    options = Options(features, noise_variances, components, estimator, classifier, metric)
    return run_diagnosis(run_keys(seed).diagnose, load(data, **roles), options, stages)


def run_diagnosis(key: PRNGKeyArray, table: Table, options: Options, stages: Stages) -> Diagnosis:
    samples = group_samples(table, options.features, options.components)
    pairs, levels = list(samples.pairs.values()), sorted(set(map(float, options.noise_variances)))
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
        estimator=options.estimator,
        progress=stages("Estimating Chernoff information"),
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
    for first, second in combinations(estimates, 2):
        difference = chernoff.signed_difference(estimates[first], estimates[second])
        curve = _curve(levels, difference, groups=f"{first} − {second}")
        differences.append(curve.assign(verdict=str(chernoff.verdict(difference))))
    return Diagnosis(
        table,
        pd.concat(curves, ignore_index=True),
        pd.concat(differences, ignore_index=True),
        *_trade_off_tables(levels, trade_off),
        samples.features,
        samples.omissions,
        options,
    )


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
