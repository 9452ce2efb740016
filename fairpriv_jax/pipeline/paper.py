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
from jaxtyping import Array, Float, PRNGKeyArray

from fairpriv_jax import fairness, networks
from fairpriv_jax.core import STATIC, Scalar, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import require
from fairpriv_jax.pipeline.rows import Layout, Numeric, Rows
from fairpriv_jax.privacy import Mechanism, dp_sgd

_FEW_COLUMNS = 10
_MICROBATCH_SIZE = 48


@pytree
class PaperNetwork:
    module: networks.MLP = field(metadata=STATIC)
    adam: bool = field(metadata=STATIC)  # or else plain SGD
    group_count: int = field(metadata=STATIC)

    @classmethod
    def suiting(cls, columns: int, group_count: int) -> "PaperNetwork":
        """The paper's choice for Adult, which has 5 columns, or for MEPS, which has 41."""
        few = columns <= _FEW_COLUMNS
        return cls(networks.adult_network() if few else networks.meps_network(), few, group_count)


@pytree
class PaperSettings:
    repair: fairness.Remapping
    mechanism: Mechanism
    max_grad_norm: Scalar
    learning_rate: Scalar


def paper_mechanism(
    noise_multiplier: float, *, rows: int, batch_size: int, epochs: int
) -> Mechanism:
    """Opacus's rounding: an epoch is a whole number of steps."""
    steps = math.ceil(rows / batch_size)
    return Mechanism(float(noise_multiplier), 1 / steps, epochs * steps)


def min_max_scaled(layout: Layout, training: Rows, *held_out: Rows) -> list[Dataset]:
    """The numeric columns, scaled by the training rows' range. A missing value becomes 0."""
    names = [column.name for column in layout.columns if isinstance(column, Numeric)]
    require(names, "The paper's pipeline uses numeric columns, and the table has none.")
    parts = [
        np.stack([np.asarray(rows.values[n]) for n in names], axis=1)
        for rows in (training, *held_out)
    ]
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


def run_paper_trial(
    key: PRNGKeyArray,
    settings: PaperSettings,
    network: PaperNetwork,
    rows: Dataset,
    held_out: Sequence[Dataset],
) -> list[Float[Array, "groups 2 2"]]:
    """Trains on `rows`, and counts the decisions on each held-out set."""
    init_key, training_key = jax.random.split(key)
    rows, *held_out = map(settings.repair.transform, (rows, *held_out))
    params = dp_sgd(
        training_key,
        network.module,
        network.module.init(init_key, rows.features[0])["params"],
        rows.features,
        rows.labels,
        optimizer=(optax.adam if network.adam else optax.sgd)(settings.learning_rate),
        mechanism=settings.mechanism,
        max_grad_norm=settings.max_grad_norm,
        microbatch_size=_MICROBATCH_SIZE,
    )
    return [
        fairness.confusion(
            jnp.asarray(network.module.apply({"params": params}, part.features))[:, 0] > 0,
            part.labels,
            part.groups,
            group_count=network.group_count,
        )
        for part in held_out
    ]
