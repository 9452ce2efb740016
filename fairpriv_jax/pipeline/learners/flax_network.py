"""A flax network as a learner, on privately scaled numbers and one-hot categories."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import STATIC, pytree
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.errors import InputError, require
from fairpriv_jax.model import Column, Model, Numeric
from fairpriv_jax.model.encoding import INTERVALS, cell_count
from fairpriv_jax.model.network import MISSING, UNUSED, VALUE, Inputs, SavedNetwork, as_logits
from fairpriv_jax.padding import column_capacity, padded
from fairpriv_jax.pipeline.learners.modes import in_mode
from fairpriv_jax.pipeline.learners.protocol import Settings
from fairpriv_jax.pipeline.scales import Curve
from fairpriv_jax.pipeline.structure import Structure

_STEPS = 1200
_CHUNK = 4096  # rows scored at once
_MOST_INPUTS = 20_000
# Adam's rate at a signal of 10,000, which is about 37,000 people at ε 1, and its limits.
_LEARNING_RATE, _SLOWEST, _FASTEST = 0.02, 0.004, 0.04


@dataclass(frozen=True)
class Network:
    """A `Learner` of any flax linen module from a vector of inputs to one logit, or to two."""

    module: nn.Module
    is_additive = False

    def __post_init__(self) -> None:
        require(
            isinstance(self.module, nn.Module),
            "A network must be an instance of a flax linen module, such as networks.MLP((16,)), "
            f"not {self.module!r}.",
        )

    @property
    def description(self) -> str:
        return f"A network, {type(self.module).__name__},"

    def settings(self, people: int) -> Settings:
        batch_size = min(max(people // 20, 1), 8_000)
        epochs = max(_STEPS * batch_size / people, 4.0)
        return Settings(batch_size, epochs, pace=1.0, max_grad_norm=1.0, intervals=INTERVALS)

    def learning_rate(self, settings: Settings, steps: int, signal: float) -> float:
        """Adam's steps are as large when they are all noise, so less signal needs smaller ones."""
        rate = np.clip(_LEARNING_RATE * (signal / 10_000) ** 0.5, _SLOWEST, _FASTEST)
        return float(rate * min(_STEPS / steps, 1.0) ** 0.5)

    def set_up(self, found: Structure) -> "_NetworkOnPlaces":
        columns, shares, room = found.columns, found.shares, found.room
        width = column_capacity(sum(len(_codes(column)) for column in room))
        require(
            width <= _MOST_INPUTS,
            f"The network would have over {_MOST_INPUTS:,} inputs. List fewer categories.",
        )
        scaled = np.zeros((column_capacity(len(room)), INTERVALS + 1), np.float32)
        read: list[int] = []
        codes: list[int] = []
        for index, (column, own) in enumerate(zip(columns, shares, strict=True)):
            if isinstance(column, Numeric):
                scaled[index] = Curve.of(column, own).trend
            codes += _codes(column)
            read += [index] * (len(codes) - len(read))
        inputs = Inputs(
            padded(np.array(read, np.int32), width, 0),
            padded(np.array(codes, np.float32), width, UNUSED),
            scaled,
        )
        _check(self.module, width)
        return _NetworkOnPlaces(inputs, _Hashed(self.module))


def with_module(model: Model, module: nn.Module) -> Model:
    """Gives a saved network the module that its weights belong to."""
    scorer: Any = model.scorer
    require(hasattr(scorer, "weights"), "This model is no network; leave module out.")
    expected = _check(Network(module).module, len(scorer.inputs.codes))
    require(
        expected == {path: weights.shape for path, weights in scorer.weights.items()}
        and getattr(module, "dense_activation", None) == scorer.activation,
        "The module does not match the saved network; give the one that trained.",
    )
    return replace(
        model, scorer=replace(scorer, activation=None, apply=partial(_saved_logits, module))
    )


@dataclass(frozen=True)
class _Hashed:
    """A module as static structure, though a field of it, such as a list, may have no hash."""

    module: nn.Module

    def __hash__(self) -> int:
        return hash(type(self.module))


@pytree
class _NetworkOnPlaces:
    inputs: Inputs
    network: _Hashed = field(metadata=STATIC)

    def examples(self, rows: Dataset) -> Float[Array, "rows columns"]:
        return rows.features

    def finished(self, params: PyTree) -> PyTree:
        return params

    def group_offsets(self, params: PyTree) -> np.ndarray:
        return np.zeros(1, np.float32)

    def module(self) -> nn.Module:
        return _Encoded(self.inputs, self.network.module)

    def start(self, key: PRNGKeyArray) -> PyTree:
        # A blank example, since a layer may initialise itself from its input.
        return nn.unbox(self.module().init(key, jnp.zeros(len(self.inputs.scaled)))["params"])

    def optimizer(self, learning_rate: optax.Schedule) -> optax.GradientTransformation:
        return optax.adam(learning_rate)

    def logits(self, params: PyTree, places: Float[Array, "rows columns"]) -> Float[Array, " rows"]:
        score = partial(_logit, self.network.module, params)
        return jax.lax.map(lambda row: score(self.inputs.of(row)), places, batch_size=_CHUNK)

    def scorer(self, params: PyTree, columns: Sequence[Column]) -> SavedNetwork:
        module = self.network.module
        inputs = self.inputs._replace(scaled=self.inputs.scaled[: max(len(columns), 1)])
        weights = flatten_dict(params, sep="/")
        if activation := getattr(module, "dense_activation", None):
            return SavedNetwork(inputs, weights, activation)
        return SavedNetwork(inputs, weights, None, partial(_saved_logits, module))


class _Encoded(nn.Module):
    inputs: Inputs
    network: nn.Module

    def setup(self) -> None:
        nn.share_scope(self, self.network)  # an optimiser then sees the module's own parameters

    def __call__(self, places: Float[Array, " columns"]) -> Float[Array, "1"]:
        with in_mode(self.network, training=True) as flags:
            return as_logits(jnp.ravel(self.network(self.inputs.of(places), **flags)))[None]


def _codes(column: Column) -> list[int]:
    return [*([VALUE] if isinstance(column, Numeric) else range(cell_count(column) - 1)), MISSING]


def _check(module: nn.Module, width: int) -> dict[str, tuple[int, ...]]:
    """Returns the shapes of its parameters."""
    try:
        with in_mode(module, training=True) as flags:
            output, variables = jax.eval_shape(
                lambda: module.init_with_output(jax.random.key(0), jnp.zeros(width), **flags)
            )
    except (TypeError, ValueError, IndexError, nn.module.errors.FlaxError) as error:
        raise InputError(
            f"The model failed on one row, given as a vector of {width} inputs: {error}"
        ) from error
    require(
        set(variables) == {"params"},
        f"The model must have parameters and nothing else, but has {list(variables)}. Noise would "
        "not cover batch statistics, so replace BatchNorm with GroupNorm or LayerNorm.",
    )
    require(
        getattr(output, "size", 0) in (1, 2),
        f"The model must give one logit for a row, or one for each class, not {output}.",
    )
    weights = flatten_dict(nn.unbox(variables["params"]), sep="/")
    return {path: own.shape for path, own in weights.items()}


def _logit(module: nn.Module, params: PyTree, x: Float[Array, " inputs"]) -> Array:
    with in_mode(module, training=False) as flags:
        output = module.apply({"params": params}, x, rngs=jax.random.key(0), **flags)
    return as_logits(jnp.ravel(output))  # type: ignore[arg-type]


def _saved_logits(module: nn.Module, weights: dict[str, np.ndarray], x: np.ndarray) -> np.ndarray:
    params = jax.tree.map(jnp.asarray, unflatten_dict(weights, sep="/"))
    return np.asarray(jax.vmap(partial(_logit, module, params))(jnp.asarray(x)))
