"""Sums of per-example gradients, each clipped to a norm."""

from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import unflatten_dict
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import Scalar
from fairpriv_jax.errors import require
from fairpriv_jax.scorecard import Scorecard

Loss = Callable[[Array, Array], Array]
"""One example's scalar loss, from the model's output and the label."""

_Layers = dict[tuple[str, ...], Array]
_UNDERFLOW = 1e-30  # more than any sum of squares can lose by flushing to zero
_TINY_PRODUCT = 4096  # up to so many terms, a matrix routine costs more than the arithmetic


@jax.default_matmul_precision("highest")  # a GPU's default rounding could push a row past the norm
def clipped_gradient_sum(
    model: nn.Module,
    loss: Loss,
    params: PyTree,
    features: Float[Array, "rows ..."],
    labels: Array,
    *,
    mask: Bool[Array, " rows"] | Float[Array, " rows"],
    max_grad_norm: Scalar,
    key: PRNGKeyArray | None = None,
) -> PyTree:
    """Sums the gradients of the rows in `mask`, each scaled to a norm of at most `max_grad_norm`.

    Guarantee: one row moves the result by at most `max_grad_norm`, to rounding. A row whose
    gradient is not finite adds nothing. The model sees one example at a time, so rows cannot mix.
    A `mask` between 0 and 1 weights a row after its clipping.

    A model whose parameters all belong to `nn.Dense` layers, each applied once to a vector, gets
    the same sum without forming per-example gradients, as does a `Scorecard`. `key` is for a
    model that draws random numbers, as in dropout.
    """
    require(
        all(leaf.dtype.itemsize >= 4 for leaf in jax.tree.leaves(params)),
        "Parameters must be float32 or float64; coarser rounding would break the clip norm.",
    )
    if type(model) is Scorecard:
        outputs, pull_back = jax.vjp(lambda p: model.apply({"params": p}, features), params)
        slopes = jax.vmap(jax.grad(loss))(outputs, labels)
        scale = _scales(model.squared_norms(features) * _squared_norms(slopes), mask, max_grad_norm)
        return pull_back(_kept(slopes, scale) * scale[:, None])[0]

    rngs = {} if key is None else {"params": jax.random.split(key, len(features))}
    taps = _zero_taps(model, params, *jax.tree.map(lambda leaf: leaf[0], (features, rngs)))
    if taps is None:

        def row_loss(params: PyTree, x: Array, y: Array, rngs: dict) -> Array:
            return loss(model.apply({"params": params}, x, rngs=rngs), y)  # type: ignore[arg-type]

        gradients = jax.vmap(jax.grad(row_loss), (None, 0, 0, 0))(params, features, labels, rngs)
        squared_norms = sum(_squared_norms(leaf) for leaf in jax.tree.leaves(gradients))
        scale = _scales(squared_norms, mask, max_grad_norm)
        return jax.tree.map(lambda g: jnp.tensordot(scale, _kept(g, scale), 1), gradients)

    def tapped_loss(taps: _Layers, x: Array, y: Array, rngs: dict) -> tuple[Array, _Layers]:
        output, inputs = _apply_tapped(model, params, x, taps, rngs, len(features))
        return loss(output, y), inputs

    # A dense layer's gradient is the outer product of its input and its output's cotangent.
    backward = jax.vmap(jax.grad(tapped_loss, has_aux=True), (None, 0, 0, 0))
    cotangents, inputs = backward(taps, features, labels, rngs)
    biased = {path: "bias" in reduce(getitem, path, params) for path in taps}
    squared_norms = sum(
        (_squared_norms(inputs[path]) + biased[path]) * _squared_norms(cotangents[path])
        for path in taps
    )
    scale = _scales(squared_norms, mask, max_grad_norm)
    sums = {}
    for path in taps:
        clipped = _kept(cotangents[path], scale) * scale[:, None]
        sums[*path, "kernel"], bias = _layer_sums(_kept(inputs[path], scale), clipped)
        if biased[path]:
            sums[*path, "bias"] = bias
    return jax.tree.unflatten(jax.tree.structure(params), jax.tree.leaves(unflatten_dict(sums)))


def _layer_sums(
    inputs: Float[Array, "rows i"], cotangents: Float[Array, "rows o"]
) -> tuple[Float[Array, "i o"], Float[Array, " o"]]:
    """The summed gradients of a dense layer's kernel and bias."""
    if inputs.size * cotangents.shape[1] > _TINY_PRODUCT:
        return inputs.T @ cotangents, cotangents.sum(0)
    with_ones = jnp.pad(inputs, ((0, 0), (0, 1)), constant_values=1.0)
    both = (with_ones[:, :, None] * cotangents[:, None, :]).sum(0)
    return both[:-1], both[-1]


def _squared_norms(per_row: Array) -> Float[Array, " rows"]:
    per_row = per_row.astype(jnp.promote_types(per_row.dtype, jnp.float32))
    return jnp.square(per_row).reshape(len(per_row), -1).sum(1) + _UNDERFLOW


def _scales(squared_norms: Any, mask: Array, max_grad_norm: Scalar) -> Float[Array, " rows"]:
    scale = jnp.minimum(1.0, max_grad_norm / jnp.sqrt(squared_norms))
    return jnp.where((mask > 0) & jnp.isfinite(squared_norms), scale * jnp.minimum(mask, 1), 0.0)


def _kept(per_row: Array, scale: Float[Array, " rows"]) -> Array:
    """Zeroes the dropped rows, since NaN times a zero scale is still NaN."""
    return jnp.where(jnp.expand_dims(scale > 0, range(1, per_row.ndim)), per_row, 0.0)


class _NotPlainDenseError(Exception):
    """A dense layer is used in a way that makes its gradient more than one outer product."""


def _apply_tapped(
    model: nn.Module, params: PyTree, x: Array, taps: _Layers, rngs: dict, rows: int = 1
) -> tuple[Array, _Layers]:
    """Runs the model, adding a tap to each dense layer's output. Also returns the layers' inputs.

    The model itself is given no parameters, so any other use of one raises.
    """
    inputs: _Layers = {}
    trace = get_opaque_trace_state()  # it differs inside nn.remat, nn.vmap and nn.scan

    def intercept(call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if type(layer) is not nn.Dense or context.method_name != "__call__":
            return call(*args, **kwargs)
        if kwargs or args[0].ndim != 1 or layer.path in inputs or get_opaque_trace_state() != trace:
            raise _NotPlainDenseError
        own = reduce(getitem, layer.path, params)
        if not isinstance(own["kernel"], jax.Array | np.ndarray):  # such as a partitioned one
            raise _NotPlainDenseError
        if layer.dtype or layer.dot_general or layer.dot_general_cls or own["kernel"].ndim != 2:
            raise _NotPlainDenseError
        inputs[layer.path] = args[0]
        if own["kernel"].size * rows <= _TINY_PRODUCT:
            output = (args[0][:, None] * own["kernel"]).sum(0)
        else:
            output = args[0] @ own["kernel"]
        return output + own.get("bias", 0.0) + taps.get(layer.path, 0.0)

    with nn.intercept_methods(intercept):
        return model.apply({"params": {}}, x, rngs=rngs), inputs  # type: ignore[return-value]


def _zero_taps(model: nn.Module, params: PyTree, example: Array, rngs: dict) -> _Layers | None:
    """A zero for each dense layer's output, or None where the shortcut does not apply."""
    try:
        _, inputs = jax.eval_shape(partial(_apply_tapped, model, params), example, {}, rngs)
    except (_NotPlainDenseError, FlaxError, KeyError, jax.errors.UnexpectedTracerError):
        return None
    layers = {path: reduce(getitem, path, params) for path in inputs}
    if len(jax.tree.leaves(layers)) != len(jax.tree.leaves(params)):
        return None
    return {path: jnp.zeros_like(own["kernel"][0]) for path, own in layers.items()}
