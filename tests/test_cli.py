import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("study adlut", "'adlut' is neither a file nor a built-in"),
        ("study adult --trails 3", "--trails"),
        ("study adult --trials 0", "trials must be"),
        ("study adult --epsilon nan", "epsilon must be"),
        ("train adult --epsilon much", "--epsilon"),
        ("train adult --delta 0.01", "delta must be"),
        ("train adult --max-gap -1", "max_gap must be"),
        ("train adult --repair 2", "repair must be"),
        ("train adult --group-blind --repair 1", "need the group"),
        ("train adult --metric luck", "--metric"),
        ("train adult --seed -1", "--seed"),
        ("train adult --trial 3", "--from-search"),
        ("train adult --from-search nowhere", "no search"),
        ("choose nowhere", "no search"),
        ("search adult --config nowhere.toml", "no file"),
        ("search adult --trials 2000", "trials must be"),
        ("search adult --strategy luck", "--strategy"),
        ("diagnose adult --features agee", "Did you mean 'age'"),
        ("diagnose adult --noise-variances 1,x", "--noise-variances"),
        ("diagnose adult --noise-variances -1", "noise variance"),
        ("predict nowhere adult --out p.csv", "no model"),
        ("train meps", "fairpriv fetch meps"),
        ("train meps --path nowhere", "nothing at nowhere"),
        ("fetch meps", "--accept-terms"),
        ("train adult --group sex --group rase", "Did you mean 'race'"),
        ("schema adult --label incom", "public schema"),
        ("study", "Missing argument"),
        ("studdy adult", "studdy"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(fairpriv, tmp_path, command, cause):
    code, output, error = fairpriv(command)
    assert (code, output, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_users_file_trains_its_names_stay_text_and_results_are_kept(fairpriv, people, tmp_path):
    people.replace({"team": {"a": "<script>alert(1)</script>"}}).to_csv("t.csv", index=False)
    assert "vouch" in fairpriv("schema t.csv --label approved --positive yes --group team")[1]
    assert "--overwrite" in fairpriv("schema t.csv")[2]
    command = "train t.csv --schema schema.toml --out run"
    assert fairpriv(command)[0] == 0
    assert "<script>alert" not in (tmp_path / "run/report.html").read_text(encoding="utf-8")
    model = tmp_path / "run/release/model.json"
    first = model.read_text()
    assert "--overwrite" in fairpriv(command)[2]
    assert model.read_text() == first
    assert fairpriv(f"{command} --overwrite")[0] == 0
    assert model.read_text() != first


@pytest.mark.slow
def test_a_group_blind_model_meets_the_limit_without_the_group_column(fairpriv):
    assert fairpriv("train adult --group-blind --max-gap 0.01 --seed 11 --out run")[0] == 0
    rows = pd.read_csv(files("fairpriv_jax.data") / "builtin" / "adult.csv.gz")
    rows.drop(columns=["income", "sex"]).to_csv("rows.csv", index=False)
    assert fairpriv("predict run rows.csv --out scores.csv")[0] == 0
    predictions = pd.read_csv("scores.csv").prediction
    assert (predictions == rows.income).mean() > 0.835
    assert np.ptp((predictions == ">50K").groupby(rows.sex).mean()) < 0.015
    assert "needs no group" in Path("run/release/model.json").read_text()


@pytest.mark.slow
def test_help_needs_no_jax_and_importing_changes_no_jax_setting():
    program = (
        "import sys, fairpriv_jax.cli; assert 'jax' not in sys.modules\n"
        "import jax; before = dict(jax.config.values)\n"
        "import fairpriv_jax.workflows.study\n"
        "assert before.items() <= jax.config.values.items()"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
