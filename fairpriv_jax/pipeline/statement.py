"""The privacy statement that travels with a model."""

from dataclasses import dataclass
from typing import Literal

from fairpriv_jax.pipeline.plan import Plan, SurveyCost
from fairpriv_jax.privacy import Mechanism


@dataclass(frozen=True)
class Entry:
    stage: str
    status: Literal["public", "charged", "not covered"]
    detail: str


@dataclass(frozen=True)
class Statement:
    epsilon: float
    delta: float
    terms: tuple[str, ...]
    stages: tuple[Entry, ...]


def make_statement(
    *, epsilon: float, delta: float, plan: Plan, survey: SurveyCost, seeded: bool
) -> Statement:
    terms = (
        "The unit is one row, so one person must be one row.",
        "Two tables are neighbours when one is the other with a training row added or removed.",
        "The model needs each row's group to predict, since each group has its own threshold.",
        "The noise came from a seed. Anyone who knows or guesses it can remove the noise, so do "
        "not release this model."
        if seeded
        else "The noise came from 64 bits of the operating system's entropy, which were not kept.",
        "The generator is Threefry, which is not certified for cryptography. Noise and sampling "
        "use 32-bit floats, and the noise stops near 6.3 deviations. The accounting assumes "
        "exact Gaussians.",
    )
    encoding = (
        Entry("Encoding", "charged", f"{_described(survey.mechanism)}, and δ {survey.delta:.2g}")
        if survey.mechanism.steps
        else Entry("Encoding", "public", "all bounds and categories come from the schema")
    )
    stages = (
        Entry(
            "Facts about the table",
            "public",
            "the count of training rows, column names and kinds, the two label values, the group "
            "names, and any bounds and categories in the schema; all but the schema are read from "
            "the table without noise",
        ),
        encoding,
        Entry("Training", "charged", f"DP-SGD: {_described(plan.training)}"),
        Entry("Group thresholds", "charged", f"score histogram: {_described(plan.thresholds)}"),
        Entry("Check of the gap", "charged", f"counts of decisions: {_described(plan.check)}"),
        Entry(
            "Figures and reports",
            "not covered",
            "test and validation figures, the diagnosis, the search and error messages read rows "
            "without noise; the model holds none of them",
        ),
        Entry(
            "Choosing among runs",
            "not covered",
            "each further run spends its own ε, and picking a model or settings by their figures "
            "reveals more",
        ),
    )
    return Statement(epsilon, delta, terms, stages)


def _described(mechanism: Mechanism) -> str:
    return (
        f"noise multiplier {mechanism.noise_multiplier:.6g}, "
        f"sample rate {mechanism.sample_rate:.6g}, steps {mechanism.steps}"
    )
