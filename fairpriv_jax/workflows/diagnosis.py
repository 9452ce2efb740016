"""`diagnose`: does privacy noise hurt or help fairness on this data?"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Unpack

import jax
import numpy as np
import pandas as pd
from jaxtyping import PRNGKeyArray

from fairpriv_jax import chernoff
from fairpriv_jax.chernoff import Verdict
from fairpriv_jax.data import Roles, Source, Table, load
from fairpriv_jax.data.cells import as_numbers, find_column, listed
from fairpriv_jax.data.files import to_csv
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline import Numeric
from fairpriv_jax.report import Figure, Section, figures
from fairpriv_jax.workflows.result import Result, Stages, no_stages
from fairpriv_jax.workflows.splits import run_keys

NOISE_VARIANCES = (0.0, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)

_MEANINGS = {
    Verdict.RISES: "rises with noise, so input noise makes fairness harder to reach",
    Verdict.FALLS: "falls with noise, so input noise makes the groups more alike",
    Verdict.CROSSES: "changes sign, so input noise changes which group is easier to classify",
    Verdict.FLAT: "stays flat, so input noise affects the groups alike",
    Verdict.CANNOT_TELL: "shows no trend that these rows can resolve",
}


@dataclass(frozen=True, repr=False)
class Diagnosis(Result):
    """`curves` has a row for each group and noise level, `differences` for each pair of groups."""

    TITLE = "Diagnosis"
    FILES = ("chernoff.csv", "chernoff_difference.csv")

    curves: pd.DataFrame
    differences: pd.DataFrame
    features: tuple[str, ...]
    omissions: tuple[str, ...]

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
        return [*lines, *self.omissions]

    def sections(self) -> list[Section]:
        others = [c.name for c in self.table.layout.columns if c.name not in self.features]
        notes = [
            "Chernoff information measures how well the best classifier could separate a group's "
            "positive rows from its negative ones. The more two groups differ in it, the more "
            "accuracy it costs to equalise their error rates. The curves add Gaussian noise to "
            "the features, which is not the same noise as DP-SGD's.",
            f"Columns used, standardised: {', '.join(self.features)}. "
            f"Left out: {', '.join(others) or 'none'}.",
        ]
        figure = Figure(
            figures.chernoff_curves(self.curves, self.differences),
            "Bands are 95% intervals. A triangle is only a lower bound; the table says why.",
        )
        return [Section("Does noise hurt fairness?", notes, [figure], [("Estimates", self.curves)])]

    def contents(self) -> list[str]:
        return [to_csv(self.curves), to_csv(self.differences)]


def diagnose(
    data: Source,
    *,
    features: Sequence[str] | None = None,
    noise_variances: Sequence[float] = NOISE_VARIANCES,
    seed: int | None = None,
    stages: Stages = no_stages,
    **roles: Unpack[Roles],
) -> Diagnosis:
    """Estimates each group's Chernoff information under input noise. The result is not private.

    `features` defaults to the numeric columns. Variances are in standardised units.
    """
    table = load(data, **roles)
    return run_diagnosis(run_keys(seed).diagnose, table, features, noise_variances, stages)


def run_diagnosis(
    key: PRNGKeyArray,
    table: Table,
    features: Sequence[str] | None,
    noise_variances: Sequence[float],
    stages: Stages,
) -> Diagnosis:
    numbers = _standardised(table, features)
    complete = numbers.notna().all(axis=1).to_numpy()
    omissions = []
    if not complete.all():
        omissions.append(
            f"The diagnosis leaves out {(~complete).sum():,} rows with a missing number."
        )
    samples = {}
    for index, name in enumerate(table.layout.group_names):
        members = complete & (table.rows.groups == index)
        pair = [numbers.to_numpy()[members & (table.rows.labels == label)] for label in (0, 1)]
        if min(map(len, pair)) >= chernoff.FEWEST_ROWS:
            samples[name] = pair
        else:
            omissions.append(
                f"The diagnosis leaves out group {name}, which has {len(pair[0])} negative and "
                f"{len(pair[1])} positive rows; it needs {chernoff.FEWEST_ROWS} of each."
            )
    require(len(samples) >= 2, " ".join(["Two groups are needed to compare.", *omissions]))

    levels = sorted(set(map(float, noise_variances)))
    stacked = chernoff.noise_curves(
        key, list(samples.values()), levels, progress=stages("Estimating Chernoff information")
    )
    estimates = {name: _at(stacked, index) for index, name in enumerate(samples)}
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
        tuple(numbers.columns),
        tuple(omissions),
    )


def _standardised(table: Table, features: Sequence[str] | None) -> pd.DataFrame:
    layout = table.layout
    if features is None:
        features = [column.name for column in layout.columns if isinstance(column, Numeric)]
    columns = [find_column(table.frame, name) for name in features]
    numbers = pd.DataFrame({column.name: as_numbers(column) for column in columns})
    require(layout.label not in numbers, f"The label {layout.label!r} cannot be a feature.")
    infinite = numbers.columns[np.isinf(numbers).any()]
    require(infinite.empty, f"Column {listed(infinite)} holds an infinite value; correct it.")
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    require(
        not numbers.empty, "The diagnosis needs a numeric column that varies, and there is none."
    )
    return (numbers - numbers.mean()) / numbers.std(ddof=0)


def _at(estimates: chernoff.Estimate, index: int) -> chernoff.Estimate:
    return jax.tree.map(lambda leaf: leaf[index], estimates)


def _curve(
    levels: list[float], curve: chernoff.Estimate | chernoff.Difference, **name: str
) -> pd.DataFrame:
    fields = {field: getattr(curve, field) for field in ("value", "lower", "upper", "reliable")}
    return pd.DataFrame({**name, "noise_variance": levels, **fields})
