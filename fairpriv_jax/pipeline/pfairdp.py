"""The PFairDP paper's pipeline: scale, repair, and train a small network by DP-SGD.

Scaling and repair read rows without noise, so the ε of its DP-SGD is no guarantee for the model.
"""

import math
from collections.abc import Sequence
from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from fairpriv_jax import fairness, networks
from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.model import Coded, Layout
from fairpriv_jax.pipeline.rows import Rows
from fairpriv_jax.privacy import Mechanism, dp_sgd

_FEW_COLUMNS = 10


@pytree
class PaperNetwork:
    module: networks.PaperMLP = field(metadata=STATIC)
    adam: bool = field(metadata=STATIC)  # or else plain SGD
    microbatch_size: int = field(default=48, metadata=STATIC)

    @classmethod
    def suiting(cls, columns: int) -> "PaperNetwork":
        """The paper's choice for Adult, which has 5 columns, or for MEPS, which has 40."""
        few = columns <= _FEW_COLUMNS
        return cls(networks.adult_network() if few else networks.meps_network(), few)


@pytree
class PaperSettings:
    mechanism: Mechanism
    max_grad_norm: Scalar
    learning_rate: Scalar


def paper_mechanism(
    noise_multiplier: float, *, rows: int, batch_size: int, epochs: int
) -> Mechanism:
    """Opacus's rounding: an epoch is a whole number of steps."""
    steps = math.ceil(rows / batch_size)
    return Mechanism(float(noise_multiplier), 1 / steps, epochs * steps)


def min_max_scaled(
    layout: Layout, training: Rows, *held_out: Rows, one_hot: bool = False
) -> list[Dataset]:
    """The columns as numbers, scaled by the training rows' range. A missing value becomes 0.

    Without `one_hot`, categories that are numbers count as amounts, and others are left out.
    """
    blocks = [
        [_as_numbers(rows.values[column.name], one_hot) for column in layout.columns]
        for rows in (training, *held_out)
    ]
    parts = [np.hstack(block) for block in blocks]
    require(parts[0].size, "The paper's pipeline uses numeric columns, and the table has none.")
    finite = np.ma.masked_invalid(parts[0])
    low, span = finite.min(0).filled(0), finite.ptp(0).filled(0)
    return [
        Dataset(
            np.nan_to_num((x - low) / np.where(span > 0, span, 1), posinf=1, neginf=0).astype(
                np.float32
            ),
            rows.labels.astype(np.int32),  # type: ignore[arg-type]
            rows.groups.astype(np.int32),  # type: ignore[arg-type]
        )
        for x, rows in zip(parts, (training, *held_out), strict=True)
    ]


def _as_numbers(values: np.ndarray | Coded, one_hot: bool) -> np.ndarray:
    if not isinstance(values, Coded):
        return values[:, None]
    if one_hot:
        return values.codes[:, None] == np.arange(len(values.names))
    try:
        return np.array([*values.names, "nan"], float)[values.codes, None]
    except ValueError:
        return np.empty((len(values.codes), 0))


def paper_logits(
    key: PRNGKeyArray,
    settings: PaperSettings,
    network: PaperNetwork,
    rows: Dataset,
    held_out: Sequence[Dataset],
) -> list[Float[Array, " rows"]]:
    """Trains on `rows`, and scores each held-out set."""
    init_key, training_key = jax.random.split(key)
    params = dp_sgd(
        training_key,
        network.module,
        network.module.init(init_key, rows.features[0])["params"],
        rows.features,
        rows.labels,
        optimizer=(optax.adam if network.adam else optax.sgd)(settings.learning_rate),
        mechanism=settings.mechanism,
        max_grad_norm=settings.max_grad_norm,
        microbatch_size=network.microbatch_size,
    )
    return [jnp.ravel(network.module.apply({"params": params}, part.features)) for part in held_out]  # type: ignore[arg-type]


def run_paper_trial(
    key: PRNGKeyArray,
    run: tuple[fairness.Remapping, PaperSettings],
    network: PaperNetwork,
    rows: Dataset,
    held_out: Sequence[Dataset],
) -> list[Bool[Array, " rows"]]:
    """Repairs and trains, and decides each held-out set."""
    repair, settings = run
    rows, *held_out = map(repair.transform, (rows, *held_out))
    return [logits > 0 for logits in paper_logits(key, settings, network, rows, held_out)]
