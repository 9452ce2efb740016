"""Chernoff estimates against the paper's recipe in PyTorch, written here from the paper."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np

from benchmarks.populations import Case, paper_gaussians
from benchmarks.timing import Row, added_megabytes, cold_and_warm, seconds
from fairpriv_jax import chernoff_information
from fairpriv_jax.ratio import Pair
from fairpriv_jax.ratio.joint import paper_estimator

_TIMED_STEPS = 200
_PAPER_STEPS = 30_000


def torch_steps(x0: np.ndarray, x1: np.ndarray) -> Callable[[], None]:
    """Trains the joint network on time-score and sliced score matching, at batch 128."""
    import torch
    from torch import nn
    from torch.nn.functional import elu

    d, samples = x0.shape[1], torch.tensor(np.stack([x0, x1]), dtype=torch.float32)

    def head(outputs: int) -> nn.Module:
        """Half of the shared 256-512 layer, so that an unused half costs nothing, then a module."""
        layers = nn.Linear(256, 256), nn.Linear(256, 256), nn.ELU(), nn.Linear(256, 256), nn.ELU()
        return nn.Sequential(*layers, nn.Linear(256, outputs))

    shared, time_head, data_head = parts = nn.ModuleList([nn.Linear(d + 1, 256), head(1), head(d)])
    optimizer = torch.optim.Adam(parts.parameters(), 1e-5, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, _PAPER_STEPS)
    ends = torch.tensor([1.0, 0.0]).repeat_interleave(128)[:, None]

    def work() -> None:
        for _ in range(_TIMED_STEPS):
            first, second = (sample[torch.randint(len(sample), (128,))] for sample in samples)
            mix = torch.rand(128, 1)
            x = (mix * first + torch.sqrt(1 - mix**2) * second).requires_grad_()
            hidden = elu(shared(torch.cat([x, mix.requires_grad_()], 1)))
            score, gradient, direction = time_head(hidden), data_head(hidden), torch.randn(128, d)
            (growth,) = torch.autograd.grad(score.sum(), mix, create_graph=True)
            (curvature,) = torch.autograd.grad((gradient * direction).sum(), x, create_graph=True)
            at_ends = time_head(elu(shared(torch.cat([torch.cat([first, second]), ends], 1))))
            loss = 2 * (at_ends[128:] - at_ends[:128]).mean() + (2 * growth + score**2).mean()
            loss = loss + (gradient**2 / 2 + curvature * direction).sum(1).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

    return work


def measure() -> Iterator[Row]:
    """Chernoff information: seconds. PyTorch's 30,000 steps are scaled from 200"""
    import torch

    key = jax.random.key(0)
    for d in 5, 20:
        x0, x1 = Case("", "", *paper_gaussians(d)).sample(1000)
        pair = jax.device_put(Pair(np.concatenate([x0, x1], dtype="f"), np.array([10_000] * 2)))
        ours = {
            "default estimate": partial(chernoff_information, key, x0, x1),
            "paper's recipe, 200 steps": partial(
                jax.jit(paper_estimator(steps=_TIMED_STEPS).fit), key, pair
            ),
        }
        peers = []
        for threads in 1, 2:
            torch.set_num_threads(threads)
            work = torch_steps(x0, x1)
            peers.append(statistics.median(seconds(work) for _ in range(3)))
        for (name, work), scale in zip(ours.items(), (_PAPER_STEPS / _TIMED_STEPS, 1), strict=True):
            cold, warm = cold_and_warm(work)
            peer = min(peers) * scale
            yield {
                "work": name,
                "d": d,
                "compile": cold - warm,
                "MB": added_megabytes(work),
                "ours": warm,
                "PyTorch": peer,
                "ratio": peer / warm,
            }
