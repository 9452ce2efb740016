from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairpriv_jax
from fairpriv_jax.ratio import GaussianFit

ROLES = {"label": "y", "positive": 1, "group": "g"}


def table_of(groups, rows=10_000):
    """Each group has one column, whose classes are a distance apart with one standard deviation."""
    generator, y = np.random.default_rng(0), np.arange(rows) % 2
    return pd.concat(
        pd.DataFrame({"x": generator.normal(distance * (y - 0.5), std), "y": y, "g": name})
        for name, (distance, std) in groups.items()
    )


@pytest.mark.slow
def test_three_groups_get_the_verdicts_of_theorem_1():
    table = table_of({"=wide": (6, 3), "$narrow$": (1.6, 0.4), "_weak": (1, 2)})
    table = pd.concat([table, table_of({"tiny": (1, 1)}, 10)]).assign(town="x", copy=lambda t: t.x)
    diagnosis = fairpriv_jax.diagnose(
        table, noise_variances=[0, 0.02, 0.2, 1], estimator=GaussianFit(), seed=0, **ROLES
    )
    assert diagnosis.differences.groupby("groups").verdict.first().to_dict() == {
        "$narrow$ − =wide": "crosses",
        "$narrow$ − _weak": "falls",
        "=wide − _weak": "falls",
    }
    narrow = diagnosis.curves.query("group == '$narrow$'")
    truth = 1.6**2 / (8 * (0.16 + narrow.noise_variance * table.x.var()))
    np.testing.assert_allclose(narrow.value, truth, rtol=0.12)
    assert "leaves out group tiny" in repr(diagnosis)
    assert "'town', 'copy'" in repr(diagnosis)
    assert "'=wide" in diagnosis.contents()["chernoff.csv"]
    assert "<td>=wide</td>" in diagnosis.report()


@pytest.mark.slow
def test_principal_components_keep_the_signal_of_a_wide_table():
    table = table_of(
        {"a": (2, 1), "b": (1, 1), "c": (3, 1)}
    )  # shaped as above, to share its programs
    jitter = np.random.default_rng(1).normal(0, 0.1, (len(table), 101))
    wide = pd.DataFrame(table.x.to_numpy()[:, None] + jitter).assign(
        y=table.y.array, g=table.g.array
    )
    options = {"noise_variances": [0], "estimator": GaussianFit(), "seed": 0, **ROLES}
    with pytest.raises(fairpriv_jax.InputError, match="--components"):
        fairpriv_jax.diagnose(wide, **options)
    curves = fairpriv_jax.diagnose(wide, components=1, **options).curves
    np.testing.assert_allclose(curves.value, [0.5, 0.125, 1.125], rtol=0.1)


def test_a_study_goes_on_without_numbers_to_diagnose(people, roles, monkeypatch):
    # The search and the training have their own tests, and take long to compile.
    for name in "run_search", "run_training":
        part = SimpleNamespace(answers=dict, settings=dict, sections=list, contents={name: ""}.copy)
        monkeypatch.setattr(f"fairpriv_jax.workflows.study.{name}", lambda *_, part=part: part)
    study = fairpriv_jax.study(people[["job", "team", "approved"]], trials=2, seed=0, **roles)
    assert "There is no diagnosis" in study.report()
    assert set(study.contents()) == {"run_search", "run_training"}
