"""The PFairDP paper's named models. Their scaling, repair and reject-option have no privacy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from fairpriv_jax import fairness, networks
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline.pfairdp import PaperNetwork, PaperSettings, paper_logits, paper_mechanism
from fairpriv_jax.privacy import Mechanism, microbatch_size_for
from fairpriv_jax.progress import Progress, silent
from fairpriv_jax.sweeps import SweepOptions, map_lanes, stack


@dataclass(frozen=True)
class PaperModel:
    """One of the models in the PFairDP paper's tables. `PRESETS` holds the paper's own.

    Attributes:
        hidden: The widths of its hidden layers.
        epochs: Passes over the rows, on average.
        batch_size: The expected count of rows in a step.
        learning_rate: The optimiser's.
        adam: Whether that is Adam, or plain SGD.
        noise_multiplier: DP-SGD's, or 0 for no privacy.
        max_grad_norm: The clipping norm.
        repair_level: From 0 to 1, for the paper's repair.
        reject_option: Bounds on the unprivileged group's rate minus the privileged one's.

    Example:
        >>> pipeline.PaperModel((6, 6), epochs=20).mechanism(rows=1000).steps
        1000
    """

    hidden: tuple[int, ...]
    epochs: int
    batch_size: int = 20
    learning_rate: float = 1e-3
    adam: bool = True
    noise_multiplier: float = 0.0
    max_grad_norm: float = math.inf
    repair_level: float = 0.0
    reject_option: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        require(
            not self.noise_multiplier or self.max_grad_norm < math.inf,
            "A model with noise needs a finite max_grad_norm.",
        )

    def mechanism(self, rows: int) -> Mechanism:
        """Its ε covers DP-SGD alone, and is no guarantee for the model."""
        return paper_mechanism(
            self.noise_multiplier, rows=rows, batch_size=self.batch_size, epochs=self.epochs
        )


_NETWORK = PaperModel((6, 6), epochs=20)
_PRIVATE_NETWORK = replace(_NETWORK, noise_multiplier=4.03, max_grad_norm=2.0)
_REGRESSION = PaperModel((), epochs=100)
_PRIVATE_REGRESSION = replace(_REGRESSION, noise_multiplier=1.07, max_grad_norm=2.0)

PRESETS = {
    "S-NN": _NETWORK,
    "F-NN": replace(_NETWORK, reject_option=(-0.05, 0.05)),
    "DP-NN": _PRIVATE_NETWORK,
    "DPF-NN": replace(_PRIVATE_NETWORK, reject_option=(-0.05, 0.05)),
    "PrivLR": _PRIVATE_REGRESSION,
    "FairLR": replace(_REGRESSION, repair_level=1.0),
    "PFLR": replace(_PRIVATE_REGRESSION, repair_level=1.0),
    "PFLR*": replace(
        _PRIVATE_REGRESSION,
        noise_multiplier=1.27,
        repair_level=1.0,
        reject_option=(-0.0003, 0.0005),
    ),
}
"""Tables 1 and 3. The regressions' noise is that for the paper's ε of 1."""


def evaluate_paper_models(
    key: PRNGKeyArray,
    models: Sequence[PaperModel],
    training: Dataset,
    test: Dataset,
    *,
    validation: Dataset | None = None,
    privileged: int = 1,
    refit_repair: bool = False,
    progress: Progress = silent,
    **options: Unpack[SweepOptions],
) -> np.ndarray:
    """Trains and tests the paper's models. Their scaling and stages are not private.

    Args:
        key: For all the runs.
        models: Each is trained once.
        training: Scaled rows of two groups.
        test: Rows scaled alike.
        validation: The rows on which reject-option is fitted.
        privileged: The privileged group's index.
        refit_repair: Repairs each held-out set by its own rows, as in the paper's search, which no
            deployed model could do.
        progress: Called with the models done and in all.
        options: As for `sweep`.

    Returns:
        `fairness.confusion` of each model's test decisions, stacked.

    Example:
        >>> x = np.linspace(-1, 1, 200, dtype=np.float32)[:, None]
        >>> rows = fairness.Dataset(x, (x[:, 0] > 0).astype(int), np.arange(200) % 2)
        >>> model = pipeline.PaperModel((), epochs=20, learning_rate=0.1)
        >>> counts = pipeline.evaluate_paper_models(jax.random.key(0), [model], rows, rows)
        >>> print(fairness.accuracy(counts) > 0.9)
        [ True]
    """
    require(
        validation is not None or not any(model.reject_option for model in models),
        "A model with reject-option needs validation rows.",
    )
    groups, parts = int(training.groups.max()) + 1, [training, test, validation or test]
    alike: dict[tuple, list[int]] = {}
    for index, model in enumerate(models):
        alike.setdefault(
            (model.hidden, model.adam, model.batch_size, model.repair_level), []
        ).append(index)

    counts, finished = np.zeros((len(models), groups, 2, 2)), 0
    for (hidden, adam, batch_size, level), members in alike.items():
        repairs = [
            fairness.PaperRepair(level).fit(
                fairness.Exact(part if refit_repair else training, groups)
            )
            for part in parts
        ]
        rows, *held_out = (
            repair.transform(part) for repair, part in zip(repairs, parts, strict=True)
        )
        runs = [
            PaperSettings(m.mechanism(len(rows.labels)), float(m.max_grad_norm), m.learning_rate)
            for m in (models[index] for index in members)
        ]
        logits = map_lanes(
            paper_logits,
            jax.random.fold_in(key, members[0]),
            stack(runs),
            PaperNetwork(networks.PaperMLP(hidden), adam, microbatch_size_for(batch_size)),
            rows,
            held_out,
            costs=[float(run.mechanism.steps) for run in runs],
            progress=lambda done, _, before=finished: progress(before + done, len(models)),  # type: ignore[misc]
            **options,
        )
        for index, on_test, on_validation in zip(members, *logits, strict=True):
            decisions = on_test > 0
            if bounds := models[index].reject_option:
                scored = fairness.Exact(replace(held_out[1], features=on_validation), groups)
                rule = fairness.PaperRejectOption(privileged, *bounds).fit(scored)
                decisions = rule.decide(on_test, test.groups)
            counts[index] = fairness.confusion(
                decisions, test.labels, test.groups, group_count=groups
            )
        finished += len(members)
    return counts
