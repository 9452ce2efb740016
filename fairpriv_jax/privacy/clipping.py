"""Sums of per-example gradients, each clipped to a norm."""

from collections.abc import Callable
from functools import partial, reduce
from operator import getitem
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from fairpriv_jax.core import Scalar
from fairpriv_jax.errors import require
from fairpriv_jax.privacy.taps import TINY_PRODUCT, Layers, apply_tapped, zero_taps

Loss = Callable[[Array, Array], Array]
"""One example's scalar loss, from the model's output and the label."""

_UNDERFLOW = 1e-30  # more than any sum of squares can lose by flushing to zero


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
    rows_each: int = 1,
) -> PyTree:
    """Sums the gradients of the rows in `mask`, each scaled to a norm of at most `max_grad_norm`.

    Guarantee: one row moves the result by at most `max_grad_norm`, to rounding. A row whose
    gradient is not finite adds nothing. The model sees one example at a time, so rows cannot mix.

    A model whose parameters all belong to `nn.Dense` and `nn.Conv` layers, each applied once, gets
    the same sum by a faster route, as does one with a single output that gives the
    `squared_jacobian_norms` of a batch itself.

    Args:
        model: Maps one example to its output.
        loss: One example's loss, as `loss(output, label)`.
        params: The model's parameters, in float32 or float64.
        features: An example for each row.
        labels: A label for each row.
        mask: The rows to sum. A value between 0 and 1 weights a row after its clipping.
        max_grad_norm: The clip norm.
        key: For a model that draws random numbers, as in dropout.
        rows_each: So many adjacent rows are one person, and the guarantee is for them together:
            they share one scale, which brings the sum of their norms down to `max_grad_norm`.

    Returns:
        The sum, shaped like `params`.

    Example:
        >>> params = {"Dense_0": {"kernel": np.zeros((1, 1), "f"), "bias": np.zeros(1, "f")}}
        >>> clipped = jax.jit(privacy.clipped_gradient_sum, static_argnums=(0, 1))
        >>> model, loss = networks.logistic_regression(), lambda output, label: output.sum()
        >>> x = np.array([[0.0], [0.0]])
        >>> total = clipped(model, loss, params, x, x, mask=np.ones(2), max_grad_norm=0.25)
        >>> total["Dense_0"]["bias"].tolist()
        [0.5]
    """
    require(
        all(leaf.dtype.itemsize >= 4 for leaf in jax.tree.leaves(params)),
        "Parameters must be float32 or float64; coarser rounding would break the clip norm.",
    )
    scales = partial(_scales, mask=mask, max_grad_norm=max_grad_norm, rows_each=rows_each)
    if squared_jacobian_norms := getattr(model, "squared_jacobian_norms", None):
        outputs, pull_back = jax.vjp(lambda p: model.apply({"params": p}, features), params)
        slopes = jax.vmap(jax.grad(loss))(outputs, labels)
        scale = scales(squared_jacobian_norms(features) * _squared_norms(slopes))
        return pull_back(_kept(slopes, scale) * scale[:, None])[0]

    rngs = {} if key is None else {"params": jax.random.split(key, len(features))}
    taps = zero_taps(model, params, *jax.tree.map(lambda leaf: leaf[0], (features, rngs)))
    if taps is None:

        def row_loss(params: PyTree, x: Array, y: Array, rngs: dict) -> Array:
            return loss(model.apply({"params": params}, x, rngs=rngs), y)  # type: ignore[arg-type]

        gradients = jax.vmap(jax.grad(row_loss), (None, 0, 0, 0))(params, features, labels, rngs)
        whole = sum(map(_squared_norms, jax.tree.leaves(gradients)))
        scale = scales(whole)
        return _scaled_sums(gradients, scale)

    def tapped_loss(taps: Layers, x: Array, y: Array, rngs: dict) -> tuple[Array, Layers]:
        output, inputs = apply_tapped(model, params, x, taps, rngs, len(features))
        return loss(output, y), inputs

    # A dense layer's gradient is the outer product of its input and its output's cotangent.
    backward = jax.vmap(jax.grad(tapped_loss, has_aux=True), (None, 0, 0, 0))
    cotangents, inputs = backward(taps, features, labels, rngs)
    # A layer applied at several positions has a sum of those, which is formed for each row.
    biased = {path: "bias" in reduce(getitem, path, params) for path in taps}
    single, formed = [path for path in taps if taps[path].ndim == 1], {}
    for path in (path for path in taps if path not in single):
        formed[*path, "kernel"] = jnp.einsum("rpi,rpo->rio", inputs[path], cotangents[path])
        if biased[path]:
            formed[*path, "bias"] = cotangents[path].sum(1)
    squared_norms: Any = sum(
        (_squared_norms(inputs[path]) + biased[path]) * _squared_norms(cotangents[path])
        for path in single
    ) + sum(map(_squared_norms, jax.tree.leaves(formed)))
    scale = scales(squared_norms)
    sums = _scaled_sums(formed, scale)
    for path in single:
        clipped = _kept(cotangents[path], scale) * scale[:, None]
        sums[*path, "kernel"], bias = _layer_sums(_kept(inputs[path], scale), clipped)
        if biased[path]:
            sums[*path, "bias"] = bias
    leaves, structure = jax.tree.flatten(params)
    pairs = zip(jax.tree.leaves(unflatten_dict(sums)), leaves, strict=True)
    return jax.tree.unflatten(structure, [total.reshape(leaf.shape) for total, leaf in pairs])


def _scaled_sums(gradients: PyTree, scale: Float[Array, " rows"]) -> PyTree:
    return jax.tree.map(lambda leaf: jnp.tensordot(scale, _kept(leaf, scale), 1), gradients)


def _layer_sums(
    inputs: Float[Array, "rows i"], cotangents: Float[Array, "rows o"]
) -> tuple[Float[Array, "i o"], Float[Array, " o"]]:
    """The summed gradients of a dense layer's kernel and bias."""
    if inputs.size * cotangents.shape[1] > TINY_PRODUCT:
        is_vector = cotangents.shape[1] == 1  # in this order it needs no transposed copy
        return cotangents[:, 0] @ inputs if is_vector else inputs.T @ cotangents, cotangents.sum(0)
    with_ones = jnp.pad(inputs, ((0, 0), (0, 1)), constant_values=1.0)
    both = (with_ones[:, :, None] * cotangents[:, None, :]).sum(0)
    return both[:-1], both[-1]


def _squared_norms(per_row: Array) -> Float[Array, " rows"]:
    per_row = per_row.astype(jnp.promote_types(per_row.dtype, jnp.float32))
    return jnp.square(per_row).reshape(len(per_row), -1).sum(1) + _UNDERFLOW


def _scales(
    squared_norms: Any, mask: Array, max_grad_norm: Scalar, rows_each: int
) -> Float[Array, " rows"]:
    is_kept, norms = (mask > 0) & jnp.isfinite(squared_norms), jnp.sqrt(squared_norms)
    if rows_each > 1:
        norms = jnp.where(is_kept, norms, 0.0).reshape(-1, rows_each).sum(1).repeat(rows_each)
    scale = jnp.minimum(1.0, max_grad_norm / norms)
    return jnp.where(is_kept, scale * jnp.minimum(mask, 1), 0.0)


def _kept(per_row: Array, scale: Float[Array, " rows"]) -> Array:
    """Zeroes the dropped rows, since NaN times a zero scale is still NaN."""
    return jnp.where(jnp.expand_dims(scale > 0, range(1, per_row.ndim)), per_row, 0.0)
