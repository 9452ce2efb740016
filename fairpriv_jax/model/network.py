"""A network as a model holds it: the inputs that it makes of places, and its weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairpriv_jax.errors import require
from fairpriv_jax.model.checks import intact, numbers
from fairpriv_jax.model.encoding import INTERVALS
from fairpriv_jax.model.layout import Column

# An input's code is a category's index, or one of these.
MISSING, VALUE, UNUSED = -1, -2, -3

ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
    "gelu": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}


class Inputs(NamedTuple):
    """Input i reads column `columns[i]`: its scaled value, or whether its place is `codes[i]`."""

    columns: Any
    codes: Any
    scaled: Any  # each numeric column's scaled value at each of its knots

    def of(self, places: Any) -> Any:
        """For NumPy's arrays or JAX's, with any leading axes. A missing value scales to 0."""
        xp = places.__array_namespace__()
        is_missing = xp.isnan(places)
        within = xp.clip(xp.where(is_missing, 0, places), 0, INTERVALS)
        below = xp.minimum(xp.floor(within), INTERVALS - 1)
        cells = below.astype(xp.int32) + (INTERVALS + 1) * xp.arange(places.shape[-1])
        low, high = (xp.take(self.scaled, cells + step, mode="clip") for step in (0, 1))
        values = xp.where(is_missing, 0, low + (high - low) * (within - below))
        values, codes = (
            xp.take(own, self.columns, axis=-1, mode="clip")
            for own in (values, xp.where(is_missing, MISSING, places))
        )
        return xp.where(self.codes == VALUE, values, codes == self.codes).astype(xp.float32)


@dataclass(frozen=True)
class SavedNetwork:
    """With an `activation`, the weights are dense layers in order. Any other network needs `apply`.

    That is its module, as a function of the weights and a batch of inputs.
    """

    inputs: Inputs
    weights: dict[str, np.ndarray]  # by path
    activation: str | None
    apply: Callable[[dict[str, np.ndarray], np.ndarray], np.ndarray] | None = None

    def logits(self, places: np.ndarray) -> np.ndarray:
        x = self.inputs.of(places if places.shape[1] else np.zeros((len(places), 1), np.float32))
        if self.activation is None:
            require(
                self.apply is not None,
                "This model holds the weights of a flax module. In Python, give that module to "
                "predict, as module=.",
            )
            return np.asarray(self.apply(self.weights, x))  # type: ignore[misc]
        for index, (kernel, bias) in enumerate(self._layers()):
            x = (ACTIVATIONS[self.activation](x) if index else x) @ kernel + bias
        return as_logits(x)

    def saved(self) -> dict[str, Any]:
        network = {**self.inputs._asdict(), "weights": self.weights, "activation": self.activation}
        return {"learner": "network", "network": network}

    @classmethod
    def from_saved(cls, saved: dict[str, Any], columns: Sequence[Column]) -> "SavedNetwork":
        own, count = saved["network"], max(len(columns), 1)
        read = numbers(own["columns"], (None,), "the inputs").astype(int)
        intact(((read >= 0) & (read < count)).all(), "an input has no column")
        inputs = Inputs(
            read,
            numbers(own["codes"], read.shape, "the inputs"),
            numbers(own["scaled"], (count, INTERVALS + 1), "the inputs' scales"),
        )
        weights = {
            path: numbers(entry, (None,) * np.ndim(entry), "the weights")
            for path, entry in own["weights"].items()
        }
        network = cls(inputs, weights, own["activation"])
        if network.activation is not None:
            intact(network.activation in ACTIVATIONS, "its activation is unknown")
            width = len(read)
            for kernel, bias in network._layers():
                intact(kernel.shape == (width, *bias.shape), "the layers do not fit together")
                (width,) = bias.shape
            intact(width in (1, 2), "the last layer is no logit")
        return network

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        names = [f"Dense_{index}" for index in range(len(self.weights) // 2)]
        return [(self.weights[f"{name}/kernel"], self.weights[f"{name}/bias"]) for name in names]


def as_logits(outputs: Any) -> Any:
    """From a last axis of one logit, or of the negative class's and the positive one's."""
    return outputs[..., 0] if outputs.shape[-1] == 1 else outputs[..., 1] - outputs[..., 0]
