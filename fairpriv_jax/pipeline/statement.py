"""Writes the privacy statement that travels with a model."""

from fairpriv_jax.fairness import Stage
from fairpriv_jax.pipeline.plan import Plan
from fairpriv_jax.pipeline.recipe import Recipe
from fairpriv_jax.pipeline.released import Entry, Statement
from fairpriv_jax.pipeline.surveying import SurveyCost
from fairpriv_jax.privacy import Mechanism


def make_statement(
    *,
    epsilon: float,
    delta: float,
    plan: Plan,
    recipe: Recipe,
    survey: SurveyCost,
    seeded: bool,
    caveat: str | None,
) -> Statement:
    void = (
        "This model is NOT private: a stage read rows without noise. The charged stages alone "
        f"would have ε {epsilon:.4g}, which says nothing about the whole."
    )
    terms = (
        *([void] if recipe.reads_rows else []),
        "The unit is one row, so one person must be one row.",
        "Two tables are neighbours when one is the other with a training row added or removed.",
        "The model needs no group to predict. Groups were used in training only."
        if recipe.group_blind
        else "The model needs each row's group to predict.",
        "The noise came from a seed. Anyone who knows or guesses it can remove the noise, so do "
        "not release this model."
        if seeded
        else "The noise came from 64 bits of the operating system's entropy, which were not kept.",
        "The generator is Threefry, which is not certified for cryptography. Noise and sampling "
        "use 32-bit floats, and the noise stops near 6.7 deviations. The accounting assumes "
        "exact Gaussians.",
    )
    each_before = Mechanism(plan.before.noise_multiplier)
    stages = (
        Entry(
            "Facts about the table",
            "public",
            "the count of training rows, column names and kinds, which columns are left out as "
            "identifiers, text, dates or empty, the two label values, the group "
            "names, and any bounds and categories in the schema; all but the schema are read from "
            "the table without noise",
        ),
        Entry(
            "Preparing the table",
            "not covered",
            "anything computed across rows before training, such as the scaling, median and "
            "principal components of the built-in hsls and mnist",
        ),
        _survey_entry("Bounds", survey.bounds, ""),
        _survey_entry("Categories", survey.categories, f", and δ {survey.delta:.2g}"),
        Entry("Feature scales", "charged", f"a histogram a column: {_described(plan.features)}"),
        *(_stage_entry("Before training", stage, each_before) for stage in recipe.before),
        Entry("Training", "charged", f"DP-SGD: {_described(plan.training)}"),
        Entry("Gap constraint", "charged", f"counts of decisions: {_described(plan.limit)}")
        if recipe.after is None
        else _stage_entry("After training", recipe.after, plan.limit),
        Entry(
            "Figures and reports",
            "not covered",
            "test and validation figures, the diagnosis, the search and error messages read rows "
            "without noise; the model holds none of them",
        ),
        Entry(
            "Choosing among runs",
            "not covered",
            caveat
            or "each further run spends its own ε, and picking a model or settings by their "
            "figures reveals more",
        ),
    )
    return Statement(None if recipe.reads_rows else epsilon, delta, terms, stages)


def _survey_entry(name: str, mechanism: Mechanism, extra: str) -> Entry:
    if mechanism.steps:
        return Entry(name, "charged", f"histograms: {_described(mechanism)}{extra}")
    return Entry(name, "public", "any come from the schema")


def _stage_entry(when: str, stage: Stage, mechanism: Mechanism) -> Entry:
    name = f"{when}: {type(stage).__name__}"
    if stage.reads_rows:
        return Entry(name, "not covered", "it read the training rows without noise")
    return Entry(name, "charged", f"counts that together cost: {_described(mechanism)}")


def _described(mechanism: Mechanism) -> str:
    return (
        f"noise multiplier {mechanism.noise_multiplier:.6g}, "
        f"sample rate {mechanism.sample_rate:.6g}, steps {mechanism.steps}"
    )
