"""Times each feature beside its peer. The peers come with `pip install ".[peers]"`.

`python -m benchmarks papers --help` tells how to reproduce the papers.
"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

NAMES = ["dpsgd", "accounting", "stages", "proposal", "chernoff", "sweeps", "predict", "commands"]
LONG = ["training", "people", "learners", "tables", "limits", "blind", "gdp"]
LONG += ["hypervolume", "searches", "accuracy", "scale"]


def main() -> int:
    if sys.argv[1:2] == ["papers"]:
        return importlib.import_module("benchmarks.papers.command").main(sys.argv[2:])
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "name", nargs="?", choices=[*NAMES, *LONG, "gpu"], help="by default, the first eight"
    )
    parser.add_argument("--quick", action="store_true", help="rehearse gpu, on any device")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="public tables, for tables and people"
    )
    given = parser.parse_args()
    name = given.name
    if given.data and not given.data.is_dir():
        parser.error(f"--data {given.data} is not a folder.")
    if name == "people" and not (given.data and any(given.data.rglob("diabetes.csv.gz"))):
        parser.error("Give --data, a folder that holds UCI's diabetes.csv.gz.")
    if name is None:  # a process for each, so that one's compiled programs do not help the next
        return max(subprocess.call([sys.executable, "-m", "benchmarks", each]) for each in NAMES)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave room for the peers
    import jax

    from benchmarks.timing import show

    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} CPU cores")
    if name == "gpu":
        return importlib.import_module("benchmarks.gpu").main(given.quick)
    measure = importlib.import_module(f"benchmarks.{name}").measure
    arguments = [given.data] if name in ("people", "tables") else []
    try:
        show(measure.__doc__, measure(*arguments))
    except ModuleNotFoundError as error:
        parser.exit(2, f'{error}. Install the peers: pip install ".[peers]"\n')
    return 0


sys.exit(main())
