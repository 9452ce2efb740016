"""Runs a model so that each linear layer shows its input, and the cotangent of its output.

A layer's gradient follows from those two. A convolution is a dense layer applied to each patch.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import FlaxError
from flax.linen.linear import canonicalize_padding
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Float, PyTree
from numpy.lib.stride_tricks import sliding_window_view

Layers = dict[tuple[str, ...], Array]
"""By each layer's path: a vector, or one for each position at which the layer is applied."""

TINY_PRODUCT = 4096  # up to so many terms, a matrix routine costs more than the arithmetic


class _NotPlainError(Exception):
    """A layer is used in a way that its input and cotangent do not account for."""


def zero_taps(model: nn.Module, params: PyTree, example: Array, rngs: dict) -> Layers | None:
    """A zero for each layer's output, or None unless plain layers hold all the parameters."""
    try:
        _, inputs = jax.eval_shape(partial(apply_tapped, model, params), example, {}, rngs)
    except (_NotPlainError, FlaxError, KeyError, jax.errors.UnexpectedTracerError):
        return None
    layers = {path: reduce(getitem, path, params) for path in inputs}
    if len(jax.tree.leaves(layers)) != len(jax.tree.leaves(params)):
        return None
    return {
        path: jnp.zeros((*inputs[path].shape[:-1], own["kernel"].shape[-1]), own["kernel"].dtype)
        for path, own in layers.items()
    }


def apply_tapped(
    model: nn.Module, params: PyTree, x: Array, taps: Layers, rngs: dict, rows: int = 1
) -> tuple[Array, Layers]:
    """Runs the model on one of `rows` examples, adding a tap to each layer's output.

    Also returns the layers' inputs. The model itself is given no parameters, so any other use of
    one raises.
    """
    inputs: Layers = {}
    trace = get_opaque_trace_state()  # it differs inside nn.remat, nn.vmap and nn.scan

    def intercept(call: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer = context.module
        if type(layer) not in (nn.Dense, nn.Conv) or context.method_name != "__call__":
            return call(*args, **kwargs)
        if kwargs or layer.dtype or layer.path in inputs or get_opaque_trace_state() != trace:
            raise _NotPlainError
        own = reduce(getitem, layer.path, params)
        if not isinstance(own["kernel"], jax.Array | np.ndarray):  # such as a partitioned one
            raise _NotPlainError
        if type(layer) is nn.Dense and (layer.dot_general or layer.dot_general_cls):
            raise _NotPlainError
        seen = args[0] if type(layer) is nn.Dense else _patches(layer, args[0])
        *positions, width = seen.shape
        kernel = own["kernel"].reshape(width, layer.features)
        flat = inputs[layer.path] = seen.reshape(-1, width) if positions else seen
        is_tiny = not positions and kernel.size * rows <= TINY_PRODUCT
        output = (flat[:, None] * kernel).sum(0) if is_tiny else flat @ kernel
        return (output + own.get("bias", 0.0) + taps.get(layer.path, 0.0)).reshape(*positions, -1)

    with nn.intercept_methods(intercept):
        return model.apply({"params": {}}, x, rngs=rngs), inputs  # type: ignore[return-value]


def _patches(layer: nn.Conv, image: Float[Array, "*places channels"]) -> Float[Array, "..."]:
    """The window that each output reads, flattened in the kernel's order."""
    *places, channels = image.shape
    window = np.atleast_1d(layer.kernel_size)
    unusual = (
        layer.conv_general_dilated or layer.conv_general_dilated_cls or layer.mask is not None,
        layer.feature_group_count != 1 or len(window) != len(places),
        any(np.any(np.not_equal(d or 1, 1)) for d in (layer.input_dilation, layer.kernel_dilation)),
        layer.padding in ("CIRCULAR", "REFLECT", "CAUSAL"),
    )
    if any(unusual):
        raise _NotPlainError
    strides = np.broadcast_to(layer.strides or 1, len(places)).tolist()
    padding = canonicalize_padding(layer.padding, len(places))
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(places, window.tolist(), strides, padding)
    padded = jax.lax.pad(image, jnp.zeros((), image.dtype), [(*p, 0) for p in (*padding, (0, 0))])
    numbered = np.arange(padded.size // channels).reshape(padded.shape[:-1])
    read = sliding_window_view(numbered, tuple(window))[
        tuple(slice(None, None, s) for s in strides)
    ]
    gathered = padded.reshape(-1, channels).at[read.ravel()].get(mode="promise_in_bounds")
    return gathered.reshape(*read.shape[: len(places)], -1)
