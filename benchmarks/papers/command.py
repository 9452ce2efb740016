"""`python -m benchmarks papers PAPER [EXPERIMENT ...]`."""

import argparse
import time
from pathlib import Path

from benchmarks.papers import ablation, estimates, fronts, grids, regimes, tables
from benchmarks.papers.bench import Bench
from fairpriv_jax import InputError
from fairpriv_jax.bars import progress_display

EXPERIMENTS = {
    "chernoff": {
        "regimes": regimes.gaussians,
        "accuracy": estimates.accuracy,
        "mixtures": regimes.mixtures,
        "adult": regimes.adult,
        "mnist": regimes.mnist,
        "hsls": regimes.hsls,
        "ablation": ablation.ablation,
        "recipe": estimates.recipe,
    },
    "pfairdp": {
        "table2": tables.networks,
        "table4": tables.regressions,
        "table6": tables.data_sets,
        "grid-adult": grids.adult,
        "grid-meps": grids.meps,
        "search-adult": fronts.adult,
        "search-meps": fronts.meps,
    },
}
_ON_REQUEST = {"recipe"}  # it takes longer than all the rest


def main(arguments: list[str]) -> int:
    """Returns the exit code, which is 2 if an experiment lacked its data."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks papers",
        description="Redraws a paper's experiments. Run it again to resume.",
    )
    papers = parser.add_subparsers(dest="paper", required=True)
    for paper, experiments in EXPERIMENTS.items():
        own = papers.add_parser(paper, help=", ".join(experiments))
        own.add_argument(
            "names",
            nargs="*",
            help=f"of {', '.join(experiments)}; by default, all"
            + " but recipe" * ("recipe" in experiments),
        )
        own.add_argument("--out", type=Path, default=Path("reproduced"), help="the results' folder")
        own.add_argument("--data", type=Path, help="holds meps/, hsls/, mnist/ and published-runs/")
        own.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    given = parser.parse_args(arguments)
    if given.data and not given.data.is_dir():
        parser.error(f"--data {given.data} is not a folder.")
    experiments, start, code = EXPERIMENTS[given.paper], time.perf_counter(), 0
    if unknown := set(given.names) - set(experiments):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(experiments)}.")
    out = given.out / (given.paper + "-quick" * given.quick)
    if given.quick:
        print("Quick mode: these figures are from tiny runs, and mean nothing.")
    out.mkdir(parents=True, exist_ok=True)
    for name in given.names or [name for name in experiments if name not in _ON_REQUEST]:
        try:
            with progress_display() as stages:
                experiments[name](Bench(out, given.data, given.quick, stages))
        except InputError as error:
            print(f"\n{name} did not run. {error}")
            code = 2
        except KeyboardInterrupt:
            print("\nStopped. The same command resumes.")
            return 130
    print(f"\nThis took {time.perf_counter() - start:.0f} s. The folder for results is {out}.")
    return code
