"""DP-SGD as one compiled loop."""

import math
from collections.abc import Callable
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from fairpriv_jax.core import Scalar
from fairpriv_jax.privacy.clipping import Loss, clipped_gradient_sum
from fairpriv_jax.privacy.mechanism import Mechanism
from fairpriv_jax.privacy.noise import standard_normal
from fairpriv_jax.privacy.sampling import walk

_BLOCK_NUMBERS = 2**17  # noise and rows are far cheaper in bulk, while they fit in the cache
# A tiny step's cost follows the count of arrays that it touches, so its state is held flat.
# For more parameters than this, the joins would only keep XLA from vectorising.
_MOST_PACKED = 256
_MOST_VECTORS, _MOST_IMAGES = 1152, 16  # in a microbatch


class _State(NamedTuple):
    params: PyTree
    optimizer: optax.OptState
    total: PyTree  # clipped gradients of the batch in progress
    step: Array


def logistic_loss(logit: Array, label: Array) -> Array:
    """Binary cross-entropy of a model with one output."""
    return jnp.sum(jax.nn.softplus(logit) - label * logit)


def microbatch_size_for(batch_size: float, example_shape: tuple[int, ...] = ()) -> int:
    """A size that holds most Poisson batches of this mean in one pass, if the cache allows.

    Args:
        batch_size: The expected batch size.
        example_shape: One example's shape, since fewer images than vectors fit in a CPU's cache.

    Returns:
        A `microbatch_size` for `dp_sgd`.

    Example:
        >>> privacy.microbatch_size_for(256)
        288
    """
    size = 8 * max(round((batch_size + 2 * math.sqrt(batch_size)) / 8), 1)
    is_image_on_cpu = len(example_shape) > 1 and jax.default_backend() == "cpu"
    return min(size, _MOST_IMAGES if is_image_on_cpu else _MOST_VECTORS)


def dp_sgd(
    key: PRNGKeyArray,
    model: nn.Module,
    params: PyTree,
    features: Float[Array, "rows ..."],
    labels: Array,
    *,
    optimizer: optax.GradientTransformation,
    mechanism: Mechanism,
    max_grad_norm: Scalar,
    microbatch_size: int,
    loss: Loss = logistic_loss,
    weights: Float[Array, " rows"] | None = None,
    members: Int[Array, "people rows"] | None = None,
    count: int | Array | None = None,
    batch_size: Scalar | None = None,
    optimizer_state: optax.OptState | None = None,
) -> PyTree:
    """Trains `params` by DP-SGD. Call it under `jax.jit`, and `jax.vmap` for a sweep.

    Guarantee: with a secret `key`, the result has the ε that `account([mechanism], delta=δ)`
    gives, for adding or removing one row. The row count is taken as public, unless `batch_size`
    gives the expected batch size by some count that is.

    Each step sums the clipped gradients of a Poisson sample, adds noise once, and divides by the
    expected batch size. An empty batch is a step of noise alone. The mechanism, the clip norm and
    the optimizer's numbers may be traced, and each run of a sweep stops at its own last step.

    Args:
        key: Draws the batches and the noise. Use `secret_key()` for a model that is released.
        model: Maps one example to its output.
        params: The parameters to start from.
        features: An example for each row.
        labels: A label for each row.
        optimizer: Any optax optimizer.
        mechanism: The noise multiplier, the sample rate and the number of steps.
        max_grad_norm: The clip norm. Infinity, with no noise, gives plain training.
        microbatch_size: The rows, or people, processed at once. It changes which random batches a
            key gives, but neither their distribution nor the noise.
        loss: One example's `loss(output, label)`. By default, binary cross-entropy on a logit.
        weights: From 0 to 1 for each row. They apply after clipping, which would else undo them.
        members: Each person's rows, and then −1s. People are then sampled and clipped in place of
            rows, and the guarantee is for adding or removing one person.
        count: Only so many rows, or people, are sampled. Any after them are padding.
        batch_size: The divisor of each noisy sum. By default, the sample rate times `count`.
        optimizer_state: The state to go on from. Each call needs a new key, and spends its own ε.

    Returns:
        The trained parameters. Given an `optimizer_state`, a pair of them and the new state.

    Example:
        >>> x, model = np.linspace(-1, 1, 1000)[:, None], networks.logistic_regression()
        >>> @jax.jit
        ... def train(key, mechanism):
        ...     params = model.init(key, x[0])["params"]
        ...     return privacy.dp_sgd(
        ...         key, model, params, x, x > 0, optimizer=optax.sgd(0.5), mechanism=mechanism,
        ...         max_grad_norm=1.0, microbatch_size=64,
        ...     )
        >>> params = train(privacy.secret_key(), privacy.Mechanism(1.0, 0.05, 99))  # doctest: +SKIP
    """
    first_state = optimizer.init(params) if optimizer_state is None else optimizer_state
    chex.assert_equal_shape_prefix([features, labels], 1)
    count = len(features if members is None else members) if count is None else count
    batch_size = mechanism.sample_rate * count if batch_size is None else batch_size
    rows_each = 1 if members is None else members.shape[1]
    features, labels = jnp.asarray(features), jnp.asarray(labels)
    flat, unravel = ravel_pytree(params)
    microbatch_numbers = microbatch_size * rows_each * math.prod(features.shape[1:])
    block_size = max(1, _BLOCK_NUMBERS // (flat.size + microbatch_numbers))
    pack, unpack = _packing(params, flat.size <= _MOST_PACKED)
    sampling_key, noise_key, model_key = jax.random.split(key, 3)
    std = jnp.where(mechanism.noise_multiplier > 0, mechanism.noise_multiplier * max_grad_norm, 0)

    def draw_noise(step: Array) -> Array:
        noise = standard_normal(noise_key, flat.shape, step).astype(flat.dtype)
        return noise * std.astype(flat.dtype)

    def run_microbatch(state: _State, microbatch: tuple, noise: Array) -> _State:
        x, y, mask, ends_batch, own_key = microbatch
        current = unpack(params, state.params)
        clipped = clipped_gradient_sum(
            model,
            loss,
            current,
            x,
            y,
            mask=mask,
            max_grad_norm=max_grad_norm,
            key=own_key,
            rows_each=rows_each,
        )
        total = optax.tree.add(state.total, pack(clipped))
        noisy = optax.tree.add(total, noise if flat.size <= _MOST_PACKED else unravel(noise))
        gradient = unpack(params, optax.tree.scale(1 / batch_size, noisy))
        updates, next_state = optimizer.update(
            gradient, unpack(first_state, state.optimizer), current
        )
        stepped = _State(
            optax.apply_updates(state.params, pack(updates)),
            pack(next_state),
            optax.tree.zeros_like(total),
            state.step + 1,
        )
        # Selecting, not branching, lets runs with different batch sizes go at their own pace.
        complete = ends_batch & (state.step < mechanism.steps)
        return optax.tree.where(complete, stepped, state._replace(total=total))

    def run_block(carry: tuple[_State, Array, Array]) -> tuple[_State, Array, Array]:
        start, position, block = carry
        position, drawn = walk(
            sampling_key,
            position,
            (block_size, microbatch_size),
            sample_rate=mechanism.sample_rate,
            rows=count,
            stream=block,
        )
        noise = jax.vmap(draw_noise)(start.step + jnp.arange(block_size))
        indices, mask = drawn.indices, drawn.mask
        if members is not None:
            indices = jnp.asarray(members)[indices].reshape(block_size, -1)
            mask = mask.repeat(rows_each, axis=1) & (indices >= 0)
        if weights is not None:
            mask *= jnp.asarray(weights)[indices]
        keys = jax.random.split(jax.random.fold_in(model_key, block), block_size)
        # Rows are gathered here, since XLA would hand every step's small gather to other threads.
        state, _ = jax.lax.scan(
            lambda s, micro: (run_microbatch(s, micro, noise[s.step - start.step]), None),
            start,
            (features[indices], labels[indices], mask, drawn.ends_batch, keys),
        )
        return state, position, block + 1

    zero = jnp.zeros((), jnp.int32)
    state = _State(pack(params), pack(first_state), pack(optax.tree.zeros_like(params)), zero)
    state, *_ = jax.lax.while_loop(
        lambda c: c[0].step < mechanism.steps, run_block, (state, zero, zero)
    )
    trained = unpack(params, state.params)
    return trained if optimizer_state is None else (trained, unpack(first_state, state.optimizer))


def _packing(params: PyTree, flatten: bool) -> tuple[Callable, Callable]:
    """`pack(tree)` ravels each part shaped like `params`; `unpack(template, packed)` undoes it."""
    if not flatten:
        return lambda tree: tree, lambda template, packed: packed
    layout: object = jax.tree.structure(params)

    def like_params(part: PyTree) -> bool:
        return layout == jax.tree.structure(part)

    def pack(part: PyTree) -> Array:
        return ravel_pytree(part)[0] if like_params(part) else part

    def unpack(part: PyTree, packed: Array) -> PyTree:
        return ravel_pytree(part)[1](packed) if like_params(part) else packed

    return (
        lambda state: jax.tree.map(pack, state, is_leaf=like_params),
        lambda template, state: jax.tree.map(unpack, template, state, is_leaf=like_params),
    )
