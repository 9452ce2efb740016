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
from fairpriv_jax.data.cells import Names, listed
from fairpriv_jax.data.writing import to_csv
from fairpriv_jax.errors import require
from fairpriv_jax.ratio import Logistic, NaiveBayes, RatioEstimator
from fairpriv_jax.report import Answers, Listing, Plot, Section, plots
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.run import run_keys
from fairpriv_jax.workflows.samples import group_samples

QUESTION = "Does privacy noise hurt or help fairness?"
NOISE_VARIANCES = (0.0, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)

_MEANINGS = {
    Verdict.RISES: "It hurts: noise widens the difference in how well {} can be classified",
    Verdict.FALLS: "It helps: noise narrows the difference in how well {} can be classified",
    Verdict.CROSSES: "It depends on the amount: noise changes which of {} is easier to classify",
    Verdict.FLAT: "Neither: noise affects {} alike",
    Verdict.CANNOT_TELL: "These rows cannot tell whether noise affects {} differently",
}
_MOST_PAIRS = 6  # in the findings and the plot

_CLASSIFIERS: dict[str, RatioEstimator] = {"logistic": Logistic(), "naive-bayes": NaiveBayes()}
_RECIPE = chernoff.Recipe()


@dataclass(frozen=True)
class Options:
    features: Names | None = None
    noise_variances: Sequence[float] = NOISE_VARIANCES
    components: int | None = None
    estimator: RatioEstimator | chernoff.Recipe = _RECIPE
    classifier: str = "logistic"
    metric: chernoff.Metric = "tpr"
    seed: int | None = None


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

    def answers(self) -> Answers:
        lines, widest = [], self._widest()
        for (first, second), curve in widest.groupby(["first", "second"], sort=False):
            line = _MEANINGS[curve.verdict.iloc[0]].format(f"groups {first} and {second}") + "."
            if len(sound := curve[curve.reliable]):
                ends = sound.iloc[[0, -1]].drop_duplicates().itertuples()
                points = [
                    f"{p.value:.3f} ({p.lower:.3f} to {p.upper:.3f}) "
                    f"at noise variance {p.noise_variance:g}"
                    for p in ends
                ]
                line += f" The Chernoff difference is {', and '.join(points)}."
            lines.append(line)
        if len(widest) < len(self.differences):
            lines.append("Those pairs differ most. The others are in chernoff_difference.csv.")
        if others := self._left_out():
            lines.append(f"The diagnosis leaves out the columns {listed(others, 8)}.")
        return {QUESTION: [*lines, *self.omissions]}

    def settings(self) -> dict[str, dict[str, object]]:
        return {"Diagnosis": vars(self.options) | {"features": ", ".join(self.features)}}

    def _widest(self) -> pd.DataFrame:
        differences = self.differences
        sizes = differences.value.abs().groupby(differences.groups).mean()
        return differences[differences.groups.isin(sizes.nlargest(_MOST_PAIRS).index)]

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
        figure = Plot(
            plots.chernoff_curves,
            (self.curves, self._widest()),
            3.8,
            "Each group's information, and the difference, against noise. "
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
        costs = Plot(
            plots.fairness_accuracy,
            (self.trade_offs, rate),
            6,
            "Accuracy against the gap. Each colour is a noise variance. "
            "The lower row has a log scale.",
        )
        return [
            Section(
                "Does noise hurt fairness?",
                notes,
                [figure],
                [Listing("Estimates", self.curves, is_folded=True)],
            ),
            Section(
                "What does closing the gap cost?",
                [method],
                [costs],
                [Listing("Slopes", self.slopes, is_folded=True)],
            ),
        ]

    def contents(self) -> dict[str, str]:
        tables = self.curves, self.differences, self.trade_offs, self.slopes
        return dict(zip(self.FILES, map(to_csv, tables), strict=True))


def diagnose(
    data: Source,
    *,
    features: Names | None = None,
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
    options = Options(features, noise_variances, components, estimator, classifier, metric, seed)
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
