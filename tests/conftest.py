import gc
import os
import random
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairpriv_jax import cli


def pytest_configure(config):
    """Cuts compile time. Workers and subprocesses inherit the variables; JAX is not yet loaded."""
    gc.set_threshold(100_000)  # tracing makes many objects, and the default keeps scanning them
    if hasattr(config, "workerinput"):
        return
    flags = ["--xla_backend_optimization_level=1"]
    if version("jaxlib").startswith("0.10."):  # an unknown flag is fatal, and 0.12 lacks this one
        flags.append("--xla_cpu_use_fusion_emitters=false")
    os.environ["XLA_FLAGS"] = " ".join([*flags, os.environ.get("XLA_FLAGS", "")])
    # In pytest's own cache, so that the next run compiles only what has changed.
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.rootpath / ".pytest_cache/xla"))
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = "-1"  # a limit scans the folder at each write
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.02"


@pytest.fixture(scope="session")
def people():
    """A table in which income and job predict approval, and group b earns more."""
    generator = np.random.default_rng(0)
    rows = 12_000
    group = generator.choice(["a", "b"], rows)
    job = generator.choice(["clerk", "nurse", "pilot"], rows)
    skill = generator.normal(size=rows) + 0.8 * (group == "b")
    approved = 2 * skill + 1.5 * (job == "pilot") + generator.logistic(size=rows) > 1.5
    return pd.DataFrame(
        {
            "income": np.round(30_000 * np.exp(skill / 2)),
            "age": generator.integers(18, 70, rows),
            "job": job,
            "team": group,
            "approved": np.where(approved, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def roles():
    return {"label": "approved", "positive": "yes", "group": "team"}


@pytest.fixture
def fairpriv(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and returns its exit code, output and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # the command sets JAX's variables

    def run(command):
        monkeypatch.setattr(sys, "argv", ["fairpriv", *command.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("FAIRPRIV_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def repeatable_secrets(monkeypatch):
    """A test of unseeded runs then has one outcome, though each of its runs gets another key."""
    monkeypatch.setattr("secrets.token_bytes", random.Random(0).randbytes)


@pytest.fixture(scope="session")
def shared():
    """Public data sets that may not be redistributed."""
    folder = Path(__file__).parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("The public data sets are not beside the clone.")
    return folder
