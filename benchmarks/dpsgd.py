"""A DP-SGD step with Adam, including Poisson sampling and noise, against Opacus."""

import itertools
import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np
import optax

from benchmarks.timing import Row, cold_and_warm, seconds
from fairpriv_jax.networks import MLP
from fairpriv_jax.privacy import Mechanism, dp_sgd, microbatch_size_for, secret_key

ROWS = 39_073  # Adult's training split
CASES = [((5, 6, 6), 32, 30_000), ((138, 30, 30), 32, 4_000), ((138, 30, 30), 1024, 400)]
_PEER_STEPS = 150


def make_rows(columns: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(0)
    x = generator.random((ROWS, columns), np.float32)
    return x, (x[:, 0] + x[:, 1] + generator.normal(0, 0.3, ROWS) > 1).astype(np.float32)


def train(
    key: jax.Array, mechanism: Mechanism, x: jax.Array, y: jax.Array, *, hidden: tuple, batch: int
) -> dict:
    network, (init_key, key) = MLP(hidden), jax.random.split(key)
    return dp_sgd(
        key,
        network,
        network.init(init_key, x[0])["params"],
        x,
        y,
        optimizer=optax.adam(1e-3),
        mechanism=mechanism,
        max_grad_norm=1.0,
        microbatch_size=microbatch_size_for(batch),
    )


def opacus_steps(widths: tuple, batch: int, mode: str, device: str = "cpu") -> Callable[[], None]:
    """Indexes the tensors with Opacus's own sampler, which is faster than its data loader."""
    import opacus
    import torch

    x, y = (torch.from_numpy(a).to(device) for a in make_rows(widths[0]))
    layers = [
        layer
        for pair in itertools.pairwise(widths)
        for layer in (torch.nn.Linear(*pair), torch.nn.ReLU())
    ]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(widths[-1], 1)).to(device)
    loss = torch.nn.BCEWithLogitsLoss()
    model, optimizer, *wrapped, loader = opacus.PrivacyEngine().make_private(
        module=model,
        optimizer=torch.optim.Adam(model.parameters(), 1e-3, fused=True),
        criterion=loss,
        data_loader=torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), batch),
        noise_multiplier=1.0,
        max_grad_norm=1.0,
        grad_sample_mode=mode,
    )
    loss = wrapped[0] if wrapped else loss
    batches = itertools.chain.from_iterable(itertools.repeat(loader.batch_sampler))

    def work() -> None:
        for indices in itertools.islice(batches, _PEER_STEPS):
            rows = torch.from_numpy(np.array(indices)).to(device)
            optimizer.zero_grad()
            loss(model(x[rows]), y[rows, None]).backward()
            optimizer.step()
        next(model.parameters()).sum().item()

    return work


def fastest_opacus(widths: tuple, batch: int, device: str = "cpu") -> tuple[float, str]:
    """Seconds a step, and the mode that achieved it."""
    import torch

    timings = []
    for mode, threads in itertools.product(["hooks", "ew", "ghost"], [1, 2]):
        torch.set_num_threads(threads)
        with warnings.catch_warnings(action="ignore"):
            work = opacus_steps(widths, batch, mode, device)
            step = statistics.median(seconds(work) for _ in range(3)) / _PEER_STEPS
        timings.append((step, f"{mode}, {threads} thread{'s' * (threads > 1)}"))
    return min(timings)


def measure(peer_device: str | None = "cpu") -> Iterator[Row]:
    """DP-SGD: microseconds a step"""
    for widths, batch, steps in CASES:
        run = jax.jit(partial(train, hidden=widths[1:], batch=batch))
        arguments = secret_key(), Mechanism(1.0, batch / ROWS, steps), *make_rows(widths[0])
        cold, warm = cold_and_warm(partial(run, *jax.device_put(arguments)), repeats=5)
        row = {
            "network": "-".join(map(str, (*widths, 1))),
            "batch": batch,
            "compile s": cold - warm,
            "ours": warm / steps * 1e6,
        }
        if peer_device:
            peer, mode = fastest_opacus(widths, batch, peer_device)
            row |= {"Opacus": peer * 1e6, "its mode": mode, "ratio": peer * steps / warm}
        yield row
