"""One refit and proposal, with 6 inputs and 3 objectives, against BoTorch and Optuna."""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import numpy as np

from benchmarks.optimisers import botorch_proposal, optuna_study
from benchmarks.timing import Row, added_megabytes, cold_and_warm
from fairpriv_jax import pareto

REFERENCE = [1.5, 1.5, 1.5]


def dtlz2(x: np.ndarray) -> np.ndarray:
    radius = 1 + ((x[:, 2:] - 0.5) ** 2).sum(1, keepdims=True)
    a, b = x[:, :2].T * np.pi / 2
    return radius * np.stack([np.cos(a) * np.cos(b), np.cos(a) * np.sin(b), np.sin(a)], axis=1)


def searched(observations: int) -> pareto.Search:
    """A search that has run its opening design and then random trials."""
    search = pareto.start(jax.random.key(0), [(0, 1)] * 6, reference=REFERENCE, evaluations=256)
    drawn = np.random.default_rng(0).random((observations - len(search.design), 6))
    inputs = np.vstack([search.design, drawn])
    return pareto.tell(search, inputs, dtlz2(inputs))


def optuna_proposal(search: pareto.Search) -> Callable[[], None]:
    """Its sampler keeps the last fit as a starting point, as in a running study."""
    import optuna

    study, space = optuna_study(6, 3, seed=0)
    for inputs, outcomes in zip(search.inputs.tolist(), search.outcomes.tolist(), strict=True):
        params = dict(zip(space, inputs, strict=True))
        study.add_trial(optuna.create_trial(params=params, distributions=space, values=outcomes))
    return lambda: study.tell(study.ask(space), state=optuna.trial.TrialState.FAIL) and None


def measure() -> Iterator[Row]:
    """Search: milliseconds for one refit and proposal"""
    import torch

    for observations in 50, 200:
        search = searched(observations)
        cold, warm = cold_and_warm(lambda s=search: pareto.ask(jax.random.key(1), s)[1], repeats=9)
        botorch = partial(botorch_proposal, search.inputs, search.outcomes, search.reference)
        works = {
            "qLogNEHVI": partial(botorch, noisy=True),
            "qLogEHVI": partial(botorch, noisy=False),
            "GPSampler": optuna_proposal(search),
        }
        peers = dict.fromkeys(works, np.inf)
        for threads in 1, 2:
            torch.set_num_threads(threads)
            peers = {
                name: min(peers[name], cold_and_warm(work, 1)[1]) for name, work in works.items()
            }
        yield {
            "observations": observations,
            "compile s": cold - warm,
            "MB": added_megabytes(lambda s=search: pareto.ask(jax.random.key(1), s)[1]),
            "ours": warm * 1e3,
            **{name: time * 1e3 for name, time in peers.items()},
            "ratio": min(peers.values()) / warm,
        }
