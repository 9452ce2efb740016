"""What a reader is told about a diagnosis."""

from collections.abc import Sequence

import pandas as pd

from fairpriv_jax.chernoff import Verdict
from fairpriv_jax.errors import listed
from fairpriv_jax.report import plots
from fairpriv_jax.report.figure import Plot
from fairpriv_jax.report.page import Answers, Listing, Section

QUESTION = "Does privacy noise hurt or help fairness?"

_MEANINGS = {
    Verdict.RISES: "It hurts: noise widens the difference in how well {} can be classified",
    Verdict.FALLS: "It helps: noise narrows the difference in how well {} can be classified",
    Verdict.CROSSES: "It depends on the amount: noise changes which of {} is easier to classify",
    Verdict.FLAT: "Neither: noise affects {} alike",
    Verdict.CANNOT_TELL: "These rows cannot tell whether noise affects {} differently",
}
_MOST_PAIRS = 6  # in the findings and the plot


def answers(
    differences: pd.DataFrame, left_out: Sequence[str], omissions: Sequence[str]
) -> Answers:
    lines, widest = [], _widest(differences)
    for (first, second), curve in widest.groupby(["first", "second"], sort=False):
        line = _MEANINGS[curve.verdict.iloc[0]].format(f"groups {first} and {second}") + "."
        if len(sound := curve[curve.reliable]):
            points = [
                f"{p.value:.3f} ({p.lower:.3f} to {p.upper:.3f}) "
                f"at noise variance {p.noise_variance:g}"
                for p in sound.iloc[[0, -1]].drop_duplicates().itertuples()
            ]
            line += f" The Chernoff difference is {', and '.join(points)}."
        lines.append(line)
    if len(widest) < len(differences):
        lines.append("Those pairs differ most. The others are in chernoff_difference.csv.")
    if left_out:
        lines.append(f"The diagnosis leaves out the columns {listed(left_out, 8)}.")
    return {QUESTION: [*lines, *omissions]}


def skipped(error: Exception) -> str:
    return f"There is no diagnosis. {error}"


def information_section(
    curves: pd.DataFrame,
    differences: pd.DataFrame,
    features: Sequence[str],
    left_out: Sequence[str],
    components: int | None,
) -> Section:
    notes = [
        "Chernoff information measures how well the best classifier could separate a group's "
        "positive rows from its negative ones. The more two groups differ in it, the more "
        "accuracy it costs to equalise their error rates. The curves add Gaussian noise to "
        "the features, which is not the same noise as DP-SGD's.",
        f"Columns used, standardised: {', '.join(features)}. "
        f"Left out: {', '.join(left_out) or 'none'}.",
    ]
    if components:
        notes.append(f"Noise goes on the top {components} principal components.")
    figure = Plot(
        plots.chernoff_curves,
        (curves, _widest(differences)),
        3.8,
        "Each group's information, and the difference, against noise. "
        "Bands are 95% intervals. A triangle is only a lower bound; the table says why.",
    )
    estimates = Listing("Estimates", curves, is_folded=True)
    return Section("Does noise hurt fairness?", notes, [figure], [estimates])


def cost_section(
    trade_offs: pd.DataFrame, slopes: pd.DataFrame, classifier: str, rate: str
) -> Section:
    method = (
        f"Each group has its own {classifier} classifier, fitted and scored on separate noisy "
        f"rows. A curve shows the accuracy left as the {rate} gap closes, and "
        "its slope is the accuracy lost for each unit of gap. Holding the best-off group's "
        "threshold still can make noise look as if it gave fairness for free; the best front "
        "moves every threshold."
    )
    caption = (
        "Accuracy against the gap. Each colour is a noise variance. The lower row has a log scale."
    )
    costs = Plot(plots.fairness_accuracy, (trade_offs, rate), 6, caption)
    table = Listing("Slopes", slopes, is_folded=True)
    return Section("What does closing the gap cost?", [method], [costs], [table])


def _widest(differences: pd.DataFrame) -> pd.DataFrame:
    sizes = differences.value.abs().groupby(differences.groups).mean()
    return differences[differences.groups.isin(sizes.nlargest(_MOST_PAIRS).index)]
