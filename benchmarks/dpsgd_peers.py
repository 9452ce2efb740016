"""DP-SGD in Opacus, in jax_privacy and in plain JAX, each in its fastest form."""

import itertools
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from benchmarks.models import Case
from benchmarks.timing import cold_and_warm


def fastest_opacus(case: Case, device: str = "cpu") -> tuple[float, str]:
    """Seconds a step, and the mode that achieved it."""
    import torch

    timings, steps = [], min(case.steps, 100)
    for mode, threads in itertools.product(["hooks", "ew", "ghost"], [1, 2]):
        torch.set_num_threads(threads)
        with warnings.catch_warnings(action="ignore"):
            _, warm = cold_and_warm(_opacus_steps(case, steps, mode, device))
        timings.append((warm / steps, f"{mode}, {threads} thread{'s' * (threads > 1)}"))
    return min(timings)


def _torch_network(case: Case) -> Any:
    from torch import nn

    def dense(*widths: int) -> list:
        pairs = itertools.pairwise(widths)
        return [layer for pair in pairs for layer in (nn.Linear(*pair), nn.ReLU())][:-1]

    if case.widths:
        return nn.Sequential(*dense(*case.widths, 1))
    convolutions = nn.Conv2d(1, 16, 8, 2, 3), nn.Conv2d(16, 32, 4, 2)
    layers = [layer for c in convolutions for layer in (c, nn.ReLU(), nn.MaxPool2d(2, 1))]
    return nn.Sequential(*layers, nn.Flatten(), *dense(512, 32, 10))


def _opacus_steps(case: Case, steps: int, mode: str, device: str) -> Callable[[], None]:
    """Indexes the tensors with Opacus's own sampler, which is faster than its data loader."""
    import opacus
    import torch

    x, y = (torch.from_numpy(array).to(device) for array in case.rows())
    x, y = (x, y[:, None]) if case.widths else (x.reshape(-1, 1, 28, 28), y)
    model = _torch_network(case).to(device)
    loss = torch.nn.BCEWithLogitsLoss() if case.widths else torch.nn.CrossEntropyLoss()
    model, optimizer, *wrapped, loader = opacus.PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.Adam(model.parameters(), 1e-3, fused=True),
        criterion=loss,
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), case.batch),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
    )
    loss = wrapped[0] if wrapped else loss
    batches = itertools.chain.from_iterable(itertools.repeat(loader.batch_sampler))

    def work() -> None:
        for indices in itertools.islice(batches, steps):
            rows = torch.from_numpy(np.array(indices)).to(device)
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        next(model.parameters()).sum().item()

    return work


def in_jax(case: Case) -> dict[str, float]:
    """Seconds a step inside a scan, by peer.

    They get less to do than we have: batches of exactly the mean size, drawn in advance, and one
    flat draw of noise.
    """
    from jax_privacy.clipping import clipped_grad

    def loss(params: dict, x: jax.Array, y: jax.Array) -> jax.Array:
        return case.loss(case.network.apply({"params": params}, x), y)

    def plain(params: dict, x: jax.Array, y: jax.Array) -> dict:
        gradients = jax.vmap(jax.grad(loss), (None, 0, 0))(params, x, y)
        scales = 1 / jnp.maximum(jax.vmap(optax.tree.norm)(gradients), 1.0)
        return jax.tree.map(lambda leaf: jnp.tensordot(scales, leaf, 1), gradients)

    theirs = clipped_grad(loss, l2_clip_norm=1.0, batch_argnums=(1, 2), keep_batch_dim=False)
    steps, optimizer = max(case.steps // 4, 3), optax.adam(1e-3)

    def train(clipped_sum: Callable, key: jax.Array, x: jax.Array, y: jax.Array) -> dict:
        init_key, batch_key, noise_key = jax.random.split(key, 3)
        params = case.network.init(init_key, x[0])["params"]
        flat, unravel = ravel_pytree(params)

        def step(carry: tuple, drawn: tuple) -> tuple[tuple, None]:
            (params, state), (rows, key) = carry, drawn
            noise = unravel(jax.random.normal(key, flat.shape))
            total = optax.tree.add(clipped_sum(params, x[rows], y[rows]), noise)
            updates, state = optimizer.update(optax.tree.scale(1 / case.batch, total), state)
            return (optax.apply_updates(params, updates), state), None

        batches = jax.random.randint(batch_key, (steps, case.batch), 0, len(x))
        drawn = batches, jax.random.split(noise_key, steps)
        return jax.lax.scan(step, (params, optimizer.init(params)), drawn)[0][0]

    arguments = jax.random.key(0), *jax.device_put(case.rows())
    return {
        name: cold_and_warm(partial(jax.jit(partial(train, clipped_sum)), *arguments))[1] / steps
        for name, clipped_sum in (("plain vmap", plain), ("jax_privacy", theirs))
    }
