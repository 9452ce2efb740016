"""The PFairDP paper's Tables 1 to 4 and 6, and the default pipeline at the same ε."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np
import pandas as pd

import fairpriv_jax
from benchmarks.gdp import gdp_epsilon
from benchmarks.papers.bench import Bench, spread
from fairpriv_jax import data, fairness, pipeline, privacy
from fairpriv_jax.pipeline import PRESETS, PaperModel
from fairpriv_jax.pipeline.pfairdp import min_max_scaled

NUMERIC = ["age", "education-num", "capital-gain", "capital-loss", "hours-per-week"]
_NINE = [*NUMERIC, "marital-status", "occupation", "relationship", "race"]
_UCI_TRAINING_ROWS = 32_561

# The paper's accuracy and its gap, each with its standard deviation.
_TABLE_2 = {
    "S-NN": (0.8503, 0.0009, 0.1800, 0.0039),
    "DP-NN": (0.8258, 0.0028, 0.1394, 0.0192),
    "F-NN": (0.7848, 0.0104, 0.0294, 0.0033),
    "DPF-NN": (0.7416, 0.0263, 0.0270, 0.0085),
}
_TABLE_4 = {  # by preset, ε and the authors' noise multiplier
    ("PrivLR", 0.1, 7.0): (0.7845, 0.0022, 0.0271, 0.0041),
    ("PrivLR", 1, 1.07): (0.8027, 0.0006, 0.0699, 0.0019),
    ("PrivLR", 10, 0.48): (0.8073, 0.0004, 0.0762, 0.0026),
    ("FairLR", np.inf, 0.0): (np.nan,) * 4,
    ("PFLR", 0.1, 7.0): (0.7749, 0.0029, 0.0126, 0.0026),
    ("PFLR", 1, 1.07): (0.7981, 0.0008, 0.0321, 0.0020),
    ("PFLR", 10, 0.48): (0.8024, 0.0004, 0.0339, 0.0009),
    ("PFLR*", 0.1, 9.0): (0.7273, 0.0905, 0.0087, 0.0059),
    ("PFLR*", 1, 1.27): (0.7526, 0.0647, 0.0098, 0.0065),
    ("PFLR*", 10, 0.51): (0.7557, 0.0544, 0.0153, 0.0084),
}


def shuffled_parts(rows: np.ndarray, *shares: float, seed: int = 0) -> list[np.ndarray]:
    cuts = (np.cumsum(shares) * len(rows)).astype(int)
    return np.split(np.random.default_rng(seed).permutation(rows), cuts)


def scored(
    bench: Bench,
    name: str,
    table: data.Table,
    parts: Sequence[np.ndarray],
    models: Sequence[PaperModel],
    *,
    one_hot: bool = True,
    refit_repair: bool = False,
) -> pd.DataFrame:
    """`parts` are the training rows, any validation rows, and the test rows."""
    training, *held_out = min_max_scaled(
        table.layout, *(table.rows[part] for part in parts), one_hot=one_hot
    )
    counts = pipeline.evaluate_paper_models(
        jax.random.key(0),
        [replace(model, epochs=1) for model in models] if bench.is_quick else models,
        training,
        held_out[-1],
        validation=held_out[0] if held_out[1:] else None,
        refit_repair=refit_repair,
        **bench.sweeping(name),
    )
    mechanisms = [model.mechanism(len(parts[0])) for model in models]
    epsilons = {
        m: (
            gdp_epsilon(**vars(m), delta=1e-5) if m.noise_multiplier else np.inf,
            privacy.account([m], delta=1e-5),
        )
        for m in set(mechanisms)
    }
    table = pd.DataFrame(
        [epsilons[m] for m in mechanisms], columns=["gdp_epsilon", "dp_sgd_epsilon"]
    )
    return table.assign(accuracy=fairness.accuracy(counts), gap=fairness.gap(counts))


def _beside_paper(runs: pd.DataFrame, printed: Sequence[float]) -> dict:
    accuracy, accuracy_spread, gap, gap_spread = printed
    misses = {
        "accuracy": abs(runs.accuracy.mean() - accuracy) > max(0.01, 2 * accuracy_spread),
        "gap": abs(runs.gap.mean() - gap) > max(0.02, 2 * gap_spread),
    }
    return {
        "GDP ε": runs.gdp_epsilon.mean(),
        "true ε, DP-SGD alone": runs.dp_sgd_epsilon.mean(),
        "paper's accuracy": f"{accuracy:.4f} ± {accuracy_spread:.4f}",
        "accuracy": spread(runs.accuracy),
        "paper's gap": f"{gap:.4f} ± {gap_spread:.4f}",
        "gap": spread(runs.gap),
        "differs in": ", ".join(name for name, missed in misses.items() if missed) or "–",
    }


def default_pipeline(
    bench: Bench,
    name: str,
    source: str,
    columns: Sequence[str],
    parts: Sequence[np.ndarray],
    limits: Sequence[tuple[float, float]],
) -> None:
    """`train` at each (ε, gap limit), on the paper's columns and then on all."""

    def trained() -> pd.DataFrame:
        whole = bench.load(source)
        training, test, rows = whole.frame.iloc[parts[0]], whole.frame.iloc[parts[-1]], []
        choices = (
            {"all": None}
            if columns is None or bench.is_quick
            else {"the paper's": columns, "all": None}
        )
        progress, seeds = bench.stages(f"{name}, by train"), range(bench.size(5, 2))
        for label, chosen in choices.items():
            table = data.load(training, schema=source, columns=chosen)
            for epsilon, max_gap in limits:
                for seed in seeds:
                    summary = fairpriv_jax.train(
                        table, epsilon=epsilon, max_gap=max_gap, test=test, seed=seed
                    ).summary
                    found = {"accuracy": summary["test_accuracy"], "gap": summary["test_gap"]}
                    rows.append({"ε": epsilon, "limit": max_gap, "columns": label, **found})
                    progress(len(rows), len(choices) * len(limits) * len(seeds))
        return pd.DataFrame(rows)

    runs = bench.kept(f"{name}-default", trained).groupby(["ε", "limit", "columns"], sort=False)
    bench.show(
        f"{name}: the default pipeline, with every stage covered", runs.agg(spread).reset_index()
    )


def networks(bench: Bench) -> None:
    table, seeds = bench.load("adult", columns=_NINE), bench.size(10, 2)
    complete = np.flatnonzero(table.frame.notna().all(axis=1))
    early, test = np.split(complete, [np.searchsorted(complete, _UCI_TRAINING_ROWS)])
    parts = [*shuffled_parts(early, 0.8), test]
    names = np.repeat(list(_TABLE_2), seeds)
    runs = bench.kept(
        "table2",
        lambda: scored(bench, "Table 2", table, parts, [PRESETS[n] for n in names]).assign(
            model=names
        ),
    )
    rows = [
        {"model": n, **_beside_paper(runs[runs.model == n], printed)}
        for n, printed in _TABLE_2.items()
    ]
    bench.show("Table 2", pd.DataFrame(rows))

    def on_split(seed: int) -> pd.DataFrame:
        own, models = [*shuffled_parts(early, 0.8, seed=seed), test], [PRESETS[n] for n in names]
        return scored(bench, f"Split {seed}", table, own, models).assign(split=seed, model=names)

    others = bench.kept(
        "table2-splits", lambda: pd.concat(map(on_split, range(1, bench.size(6, 2))))
    )
    medians = others.pivot_table("accuracy", "split", "model", "median").reset_index()
    bench.show("Table 2's median accuracy, with other validation rows", medians)
    default_pipeline(bench, "table2", "adult", _NINE, parts, [(0.1, 1.0), (0.1, 0.027)])


def regressions(bench: Bench) -> None:
    few, every, seeds = bench.load("adult", columns=NUMERIC), bench.load("adult"), bench.size(10, 2)
    everyone = np.arange(len(few.rows))
    two, three = shuffled_parts(everyone, 0.8), shuffled_parts(everyone, 8 / 15, 2 / 15)

    def trained(hidden: tuple[int, ...], refit: bool) -> pd.DataFrame:
        found = []
        for is_starred, table, parts in (False, few, two), (True, every, three):
            keys = [
                key for key in _TABLE_4 if (key[0] == "PFLR*") == is_starred for _ in range(seeds)
            ]
            models = [
                replace(PRESETS[name], hidden=hidden, noise_multiplier=noise)
                for name, _, noise in keys
            ]
            labels = pd.DataFrame(keys, columns=["model", "named_epsilon", "noise"])
            found.append(
                labels.join(scored(bench, "Table 4", table, parts, models, refit_repair=refit))
            )
        return pd.concat(found)

    # The paper also calls these models "the neural network", and its search refits the repair.
    readings = {"regression": ((), False), "network": ((6, 6), False), "refitted": ((), True)}
    for kind, reading in bench.size(readings, {"regression": ((), False)}).items():
        runs = bench.kept(f"table4-{kind}", lambda reading=reading: trained(*reading))
        rows = [
            {
                "model": name,
                **_beside_paper(
                    runs[(runs.model == name) & (runs.named_epsilon == epsilon)], printed
                ),
            }
            for (name, epsilon, _), printed in _TABLE_4.items()
        ]
        bench.show(f"Table 4: {kind}", pd.DataFrame(rows))
    limits = [
        (epsilon, printed[2])
        for (name, epsilon, _), printed in _TABLE_4.items()
        if name in ("PrivLR", "PFLR")
    ]
    default_pipeline(bench, "table4", "adult", NUMERIC, two, bench.size(limits, limits[:1]))


def data_sets(bench: Bench) -> None:
    rows = []
    for name, printed in {"adult": "0.37; 0.19", "meps": "0.49; 0.13"}.items():
        found = bench.load(name).rows
        low, high = pd.Series(found.labels).groupby(found.groups).mean().sort_values()
        training = int(0.8 * len(found))
        sizes = {"training": training, "test": len(found) - training}
        rows.append(
            {"data": name, **sizes, "impact": low / high, "gap": high - low, "paper's": printed}
        )
    bench.show("Table 6", bench.kept("table6", lambda: pd.DataFrame(rows)))
