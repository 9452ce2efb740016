"""Writes a model's privacy statement, from the ledger and what the user declared."""

from collections.abc import Mapping

from fairpriv_jax.model.statement import Charge, Entry, Statement
from fairpriv_jax.pipeline.budget import Stages
from fairpriv_jax.pipeline.ledger import Ledger
from fairpriv_jax.pipeline.rows import Declared

_PUBLIC = Entry(
    "Options, schema and header",
    "public",
    "all that the user typed, and the column names; nothing else is copied from the table",
)
_LEFT_OUT = (
    Entry(
        "Preparing the table",
        "not covered",
        "ε is for the rows as they were given, and not for anything computed across them before",
    ),
    Entry(
        "Figures and reports",
        "not covered",
        "test and validation figures, the diagnosis, the search, warnings and errors read rows "
        "without noise, as does the decision to refuse a table; the model holds none of them",
    ),
    Entry(
        "Choosing among runs",
        "not covered",
        "each further run spends its own ε, and picking a model or settings by their figures "
        "reveals more",
    ),
)


def make_statement(
    ledger: Ledger,
    declared: Declared,
    stages: Stages,
    *,
    seeded: bool,
    voided: Mapping[str, str],
) -> Statement:
    """`voided` names each step before training that read rows without noise, with the reason."""
    exact = [name for name, stage in stages.named().items() if stage.reads_rows]
    faults = dict.fromkeys(exact, "A stage read the training rows without noise.") | dict(voided)
    entries = [_PUBLIC, *map(_charged, ledger.charges), *_LEFT_OUT]
    entries = [
        Entry(entry.stage, "not covered", faults[entry.stage]) if entry.stage in faults else entry
        for entry in entries
    ]
    epsilon, terms = ledger.epsilon(), _terms(declared, stages, seeded)
    if faults:
        reasons = " ".join(dict.fromkeys(faults.values()))
        void = f"This model has NO ε. {reasons} Its charged stages alone have ε {epsilon:.4g}."
        terms = void, *terms
    return Statement(
        None if faults else epsilon,
        epsilon,
        ledger.delta,
        declared.person,
        terms,
        tuple(entries),
        tuple(ledger.charges),
    )


def _terms(declared: Declared, stages: Stages, seeded: bool) -> tuple[str, ...]:
    unit = "The unit is one row, so one person must be one row."
    if declared.person is not None:
        unit = (
            f"The unit is one person, as named by column {declared.person!r}. At most "
            f"{declared.max_rows} of a person's rows train, and their gradients are clipped as one."
        )
    return (
        unit,
        "Two tables are neighbours when one is the other with a person added or removed.",
        "The model needs no group to predict. Groups were used in training only."
        if stages.group_blind
        else "The model needs each row's group to predict. A group that it does not name gets the "
        "common threshold.",
        "The noise came from a seed. Anyone who knows or guesses it can remove the noise, so do "
        "not release this model."
        if seeded
        else "The noise came from 256 bits of the operating system's entropy, which were not kept.",
        "The generator is ChaCha20. Counts have exact discrete noise. DP-SGD's is Gaussian in "
        "32-bit floats, with a tail that is cut far beyond where δ could notice.",
    )


def _charged(charge: Charge) -> Entry:
    if not charge.steps:
        return Entry(charge.stage, "charged", f"discrete Laplace noise: ε {charge.epsilon:.4g}")
    detail = (
        f"noise multiplier {charge.noise_multiplier:.6g}, "
        f"sample rate {charge.sample_rate:.6g}, steps {charge.steps}"
    )
    if charge.delta:
        detail += f", and δ {charge.delta:.2g}"
    return Entry(charge.stage, "charged", detail)
