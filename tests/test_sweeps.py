import inspect
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from fairpriv_jax import InputError, sweep
from fairpriv_jax.progress import silent
from fairpriv_jax.sweeps import map_lanes
from fairpriv_jax.sweeps.devices import Devices

KEY = jax.random.key(0)
GRID = {"steps": [3, 40, 7], "scale": [0.5, 2.0]}


def walk(key, start, *, steps, scale):
    def step(index, x):
        return x + scale * jax.random.normal(jax.random.fold_in(key, index))

    return {"end": jax.lax.fori_loop(0, steps, step, start), "area": steps * scale}


def test_a_grid_gives_a_tidy_table_from_one_trace(capsys):
    chex.clear_trace_counter()
    table = sweep(chex.assert_max_traces(walk, n=1), KEY, GRID, 1.0, seeds=2)
    assert list(table) == ["steps", "scale", "seed", "area", "end"]
    assert table.seed.tolist() == [0, 1] * 6
    assert (table.area == table.steps * table.scale).all()
    last = walk(jax.random.fold_in(KEY, 11), 1.0, steps=7, scale=2.0)
    assert table.end[11] == pytest.approx(float(last["end"]))
    assert table.end.nunique() == 12
    assert "Sweeping: 12/12" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options",
    [
        {"chunk_size": 5},
        {"chunk_size": 5, "cost": lambda steps, scale: steps},
        {"static": ["steps"]},
    ],
)
def test_options_do_not_change_the_results(options):
    expected = sweep(walk, KEY, GRID, 1.0, seeds=2)
    pd.testing.assert_frame_equal(
        sweep(walk, KEY, GRID, 1.0, seeds=2, **options), expected, atol=1e-5
    )


def test_settings_may_be_names_and_outputs_arrays():
    def reduced(key, x, *, how, power):
        return getattr(jnp, how)(x**power, axis=0)

    rows = [{"how": "sum", "power": 2}, {"how": "max", "power": 1}, {"how": "sum", "power": 1}]
    table = sweep(reduced, KEY, rows, jnp.array([[1.0, 2.0], [3.0, 0.0]]))
    np.testing.assert_allclose(np.stack(table.value), [[10, 4], [3, 2], [4, 2]])
    for grid, options in ({"power": []}, {}), (rows, {"seeds": 0}), (rows, {"chunksize": 2}):
        with pytest.raises(InputError):
            sweep(reduced, KEY, grid, jnp.eye(2), **options)


def test_odd_settings_keep_their_meaning():
    def described(key, *, value):
        return {"length": len(repr(value)), "key": key}

    values = [1, True, None, 1.0, {"a": [1]}, [[2]]]
    table = sweep(described, KEY, {"value": values})
    assert table.length.tolist() == [len(repr(value)) for value in values]
    with pytest.raises(InputError, match="too large"):
        sweep(described, KEY, {"value": [1, 10**10]})


def test_a_checkpoint_is_named_by_the_trace_that_runs(tmp_path):
    factor = [1]

    def make():
        return lambda key, *, a: (a * factor[0]).astype(jnp.bfloat16)

    sweep(stale := make(), KEY, {"a": [1, 2]})
    factor[0] = 8
    sweep(stale, KEY, {"a": [1, 2]}, checkpoint=tmp_path)
    for _ in range(2):
        assert sweep(make(), KEY, {"a": [1, 2]}, checkpoint=tmp_path).value.tolist() == [8, 16]


def test_chunks_shrink_to_fit_the_memory_and_the_longest_runs_go_first(tmp_path):
    def sorted_middle(key, scale):
        return scale * jnp.sort(jax.random.uniform(key, (10_000,)))[5000]

    costs = np.random.default_rng(0).permutation(40)
    options = {"chunk_size": 40, "memory": 500_000, "checkpoint": tmp_path}
    found = map_lanes(sorted_middle, KEY, np.arange(40.0), costs=costs, **options)
    np.testing.assert_allclose(found, np.arange(40) / 2, rtol=0.05)
    chunks = [costs[np.load(path)["arr_0"]] for path in tmp_path.rglob("*.npz")]
    assert 1 < max(map(len, chunks)) <= 12
    assert all((np.diff(chunk) == -1).all() for chunk in chunks)


def test_an_accelerator_splits_runs_only_when_that_saves_time(monkeypatch):
    monkeypatch.setattr(Devices, "are_cpus", False)
    devices = Devices.local()
    assert devices.chunk_size(np.ones(4096)) == 4096
    assert devices.chunk_size(np.linspace(4, 1, 64)) == 64
    assert devices.chunk_size(np.repeat([100.0, 1.0], [512, 3584])) == 512


def test_a_checkpoint_resumes_only_the_same_work(tmp_path):
    def run(function, start=1.0):
        return sweep(function, KEY, GRID, start, checkpoint=tmp_path, progress=silent)

    first = run(walk)
    lost, *kept = sorted(tmp_path.rglob("*.npz"))
    lost.unlink()
    times = [path.stat().st_mtime_ns for path in kept]
    pd.testing.assert_frame_equal(run(walk), first)
    assert times == [path.stat().st_mtime_ns for path in kept]
    np.testing.assert_allclose(run(walk, 2.0).end, first.end + 1, atol=1e-4)
    moved = run(lambda key, start, **settings: walk(key, start + 1, **settings))
    np.testing.assert_allclose(moved.end, first.end + 1, atol=1e-4)


@pytest.mark.slow
def test_several_devices_give_the_same_results():
    program = f"""
import jax, fairpriv_jax
{inspect.getsource(walk)}
def seen(*given, **settings):
    return dict(walk(*given, **settings), device=jax.lax.axis_index("runs"))
print(fairpriv_jax.sweep(seen, jax.random.key(0), {GRID}, 1.0, seeds=3, chunk_size=2).to_json())
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    table = pd.DataFrame(
        json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
    )
    assert set(table.device) == {0, 1, 2, 3}
    np.testing.assert_allclose(table.end, sweep(walk, KEY, GRID, 1.0, seeds=3).end, atol=1e-5)


# Runs a search alone, in a cluster that loses a process, and in one that resumes it. The processes
# are forked from one new interpreter, so that they share its imports.
SEARCHES = """
import gc, multiprocessing, os, shutil, signal, socket, sys
from contextlib import suppress
from pathlib import Path

gc.disable()  # a scan would make each fork copy every object
from fairpriv_jax import cli

command, sys.argv = sys.argv[1], ["fairpriv", "--help"]
with suppress(SystemExit):
    cli.main()  # it sets JAX's variables, which the import below reads
from fairpriv_jax import search
from fairpriv_jax.sweeps import devices, runs

devices.Devices.threads = 1  # 8 trials a batch in the cluster, on any machine
gather = runs.from_all

def dying(arrays):
    if Path("shared/search.json").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return gather(arrays)

def process(name, options):
    runs.from_all = dying if name == "killed" else gather
    sys.argv = f"fairpriv {command} {options}".split()
    with open(f"{name}.txt", "w") as sys.stdout:
        cli.main()

def finish(**options):
    fork = multiprocessing.get_context("fork").Process
    processes = [fork(target=process, args=own, daemon=True) for own in options.items()]
    for own in processes:
        own.start()
    for name, own in zip(options, processes, strict=True):
        own.join(200)
        Path(f"{name}.code").write_text(str(own.exitcode))

def cluster(*names):
    with socket.create_server(("127.0.0.1", 0)) as free:
        common = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --out shared"
    finish(**{name: f"{common} --process-id {i}" for i, name in enumerate(names)})

sys.stdout.flush()
finish(alone="--out alone")
cluster("bereft", "killed")
shutil.copy("shared/search.json", "stopped.json")
cluster("leader", "follower")
"""


@pytest.mark.slow
def test_two_processes_share_a_search_and_resume_it_after_one_is_killed(
    people, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XLA_FLAGS", f"{os.environ['XLA_FLAGS']} --xla_backend_optimization_level=0")
    people[:2000].to_csv("t.csv", index=False)
    Path("c.toml").write_text("[domain]\nepochs = 3\nnoise_multiplier = 2")
    command = "search t.csv --label approved --positive yes --group team --seed 3 --preset paper"
    command += " --strategy random --trials 16 --config c.toml"
    subprocess.run([sys.executable, "-c", SEARCHES, command], check=True)

    codes = {path.stem: int(path.read_text()) for path in Path().glob("*.code")}
    assert codes == {"killed": -signal.SIGKILL, "bereft": 1, "leader": 0, "follower": 0, "alone": 0}
    before, after = (
        json.loads(Path(name).read_text())["trials"]
        for name in ("stopped.json", "shared/search.json")
    )
    assert (len(before), len(after)) == (8, 16)
    assert after[:8] == before
    assert "Report" in Path("leader.txt").read_text()
    assert "Report" not in Path("follower.txt").read_text()
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{out}/trials.csv") for out in ("shared", "alone")), atol=0.004
    )
    assert any((Path(os.environ["FAIRPRIV_CACHE"]) / "compiled").glob("*run_chunk*"))
