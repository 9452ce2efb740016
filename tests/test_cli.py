import json
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import moocore
import numpy as np
import pandas as pd
import pytest

from fairpriv_jax.privacy import Mechanism, account


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The main job, in a process of its own."""
    folder = tmp_path_factory.mktemp("study")
    command = [sys.executable, "-m", "fairpriv_jax", "study", "adult", "--trials=24", "--seed=5"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return folder / "fairpriv-study", done


@pytest.mark.slow
def test_the_study_shows_progress_and_ends_with_the_report(study):
    folder, done = study
    assert "Searching: 16/24" in done.stderr
    assert done.stdout.strip().endswith(str(folder / "report.html"))
    page = (folder / "report.html").read_text(encoding="utf-8")
    markup = re.sub(r"(<script[^>]*>).*?</script>", r"\1", page, flags=re.S)
    assert not re.search(r'(src|href)="(?!data:)', markup)
    for part in "not private", "majority class", "Privacy statement", "scatter3d", "image/svg":
        assert part in page


@pytest.mark.slow
def test_the_study_has_falling_curves_that_distrust_ties(study):
    curves = pd.read_csv(study[0] / "chernoff.csv")
    assert curves.groupby("group").size().to_dict() == {"Female": 8, "Male": 8}
    assert (curves.reliable == (curves.noise_variance > 0)).all()
    assert curves.value.between(curves.lower, curves.upper).all()
    values = curves.pivot(index="noise_variance", columns="group", values="value")
    assert (values.loc[[0.1, 0.5, 4.0]].diff().dropna() < 0).all(axis=None)


@pytest.mark.slow
def test_the_front_is_chosen_on_validation_rows_and_holds_a_good_model(study):
    trials = pd.read_csv(study[0] / "trials.csv")
    outcomes = np.column_stack([-trials.accuracy, trials.gap, trials.epsilon])
    assert len(trials) == 24
    assert (trials.on_front == moocore.is_nondominated(outcomes, keep_weakly=True)).all()
    assert len(
        trials.query("on_front and test_accuracy >= 0.82 and test_gap <= 0.05 and epsilon <= 1")
    )
    for trial in json.loads((study[0] / "search.json").read_text())["trials"][::16]:
        mechanisms = [Mechanism(*numbers) for numbers in trial["mechanisms"]]
        spent = account(mechanisms, delta=1e-5 - trial["extra_delta"]) + trial["extra_epsilon"]
        assert trial["row"]["epsilon"] == pytest.approx(spent)


@pytest.mark.slow
def test_choose_names_the_best_trial_or_the_nearest(study, fairpriv):
    trials = pd.read_csv(study[0] / "trials.csv").query("epsilon <= 0.5 and gap <= 0.03")
    best = trials.trial[trials.accuracy == trials.accuracy.max()]
    answer = fairpriv(f"choose {study[0]} --epsilon 0.5 --max-gap 0.03")[1]
    assert int(re.search(r"is trial (\d+):", answer)[1]) in set(best)
    answer = fairpriv(f"choose {study[0]} --epsilon 0.001")[1]
    assert answer.startswith("NONE")
    assert answer.count("Near it is trial") == 3


@pytest.mark.slow
def test_the_saved_model_scores_raw_rows(study, fairpriv):
    summary = json.loads((study[0] / "summary.json").read_text())
    assert summary["epsilon"] <= 1
    assert summary["test_accuracy"] > 0.83
    rows = pd.read_csv(files("fairpriv_jax.data") / "builtin" / "adult.csv.gz")[-20_000:]
    rows.drop(columns="income").iloc[:, ::-1].to_csv("rows.csv", index=False)
    assert fairpriv(f"predict {study[0]} rows.csv --out scores.csv")[0] == 0
    predictions = pd.read_csv("scores.csv").prediction.to_numpy()
    assert (predictions == rows.income).mean() > 0.83
    assert np.ptp(pd.Series(predictions == ">50K").groupby(rows.sex.to_numpy()).mean()) < 0.06
    assert "replace the input" in fairpriv(f"predict {study[0]} rows.csv --out rows.csv")[2]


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


@pytest.mark.slow
def test_a_saved_model_predicts_without_jax(study):
    program = (
        f"import sys, fairpriv_jax; fairpriv_jax.predict({str(study[0])!r}, 'adult')\n"
        "assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
