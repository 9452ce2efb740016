"""A DP-SGD step with Adam, including sampling and noise, against each peer."""

from collections.abc import Iterator
from functools import partial

import jax
import optax

from benchmarks import dpsgd_peers
from benchmarks.models import CASES, Case
from benchmarks.timing import Row, cold_and_warm, working_megabytes
from fairpriv_jax.privacy import Mechanism, dp_sgd, microbatch_size_for, secret_key


def train(key: jax.Array, mechanism: Mechanism, x: jax.Array, y: jax.Array, *, case: Case) -> dict:
    init_key, key = jax.random.split(key)
    return dp_sgd(
        key,
        case.network,
        case.network.init(init_key, x[0])["params"],
        x,
        y,
        optimizer=optax.adam(1e-3),
        mechanism=mechanism,
        max_grad_norm=1.0,
        microbatch_size=microbatch_size_for(case.batch, x.shape[1:]),
        loss=case.loss,
    )


def measure(peer_device: str | None = "cpu") -> Iterator[Row]:
    """DP-SGD: microseconds a step"""
    for case in CASES:
        x, y = jax.device_put(case.rows())
        run = jax.jit(partial(train, case=case))
        arguments = secret_key(), Mechanism(1.0, case.batch / len(x), case.steps), x, y
        cold, warm = cold_and_warm(partial(run, *arguments), repeats=7)
        ours = warm / case.steps
        row = {
            "network": case.name,
            "batch": case.batch,
            "compile s": cold - warm,
            "MB": working_megabytes(run, *arguments),
            "ours": ours * 1e6,
        }
        if peer_device:
            opacus, mode = dpsgd_peers.fastest_opacus(case, peer_device)
            in_jax = dpsgd_peers.in_jax(case)
            row |= {"Opacus": opacus * 1e6, "its mode": mode, "Opacus ratio": opacus / ours}
            row |= {name: time * 1e6 for name, time in in_jax.items()}
            row["JAX ratio"] = min(in_jax.values()) / ours
        yield row
