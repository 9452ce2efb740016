"""The main job, run once through the command line."""

import contextlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import moocore
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from fairpriv_jax import cli
from fairpriv_jax.privacy import Mechanism, account
from fairpriv_jax.workflows.study import Study

pytestmark = pytest.mark.slow
HOSTILE = "=<img src=x onerror=alert(1)></script>$\\bad$"


@pytest.fixture(scope="module")
def command(people, tmp_path_factory):
    folder, results, save = tmp_path_factory.mktemp("study"), [], Study.save
    frame = people.replace({"team": {"a": HOSTILE}}).assign(age=people.age // 10)
    frame.rename(columns={"age": "<b>age</b>"}).to_csv(folder / "t.csv", index=False)
    line = "study t.csv --label approved --positive yes --group team --privileged b --trials 16"
    with (
        pytest.MonkeyPatch.context() as patch,
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(io.StringIO()) as error,
        pytest.raises(SystemExit, match=r"^(0|None)?$"),
    ):
        patch.chdir(folder)
        patch.setattr(os, "environ", os.environ | {"FAIRPRIV_CACHE": str(folder)})
        patch.setattr(sys, "argv", ["fairpriv", *line.split(), "--seed=0"])
        patch.setattr(Study, "save", lambda *a, **k: results.append(a[0]) or save(*a, **k))
        cli.main()
    texts = {"output": output.getvalue(), "error": error.getvalue()}
    return SimpleNamespace(folder=folder / "fairpriv-study", study=results[0], **texts)


@pytest.fixture
def study(command):
    return command.study


def test_it_shows_progress_and_ends_with_the_report(command):
    assert "Searching: 8/16" in command.error
    assert command.output.strip().endswith(str(command.folder / "report.html"))
    page = (command.folder / "report.html").read_text(encoding="utf-8")
    markup = re.sub(r"(<script[^>]*>).*?</script>", r"\1", page, flags=re.S)
    assert not re.search(r'(src|href)="(?!data:)', markup)
    for part in "not private", "majority class", "Privacy statement", "scatter3d", "image/svg":
        assert part in page


def test_its_curves_fall_and_distrust_ties(command):
    curves = pd.read_csv(command.folder / "chernoff.csv")
    assert curves.groupby("group").size().tolist() == [8, 8]
    assert (curves.reliable == (curves.noise_variance > 0)).all()
    assert curves.value.between(curves.lower, curves.upper).all()
    values = curves.pivot(index="noise_variance", columns="group", values="value")
    assert (values.loc[[0.1, 0.5, 4.0]].diff().dropna() < 0).all(axis=None)


def test_the_front_is_chosen_on_validation_rows_and_holds_a_good_model(command):
    trials = pd.read_csv(command.folder / "trials.csv")
    outcomes = np.column_stack([-trials.accuracy, trials.gap, trials.epsilon])
    assert len(trials) == 16
    assert (trials.on_front == moocore.is_nondominated(outcomes, keep_weakly=True)).all()
    assert len(trials.query("on_front and test_accuracy >= 0.75 and test_gap <= 0.05"))
    for trial in json.loads((command.folder / "search.json").read_text())["trials"][::4]:
        mechanisms = [Mechanism(*numbers) for numbers in trial["mechanisms"]]
        spent = account(mechanisms, delta=1e-5 - trial["extra_delta"]) + trial["extra_epsilon"]
        assert trial["row"]["epsilon"] == pytest.approx(spent)


def test_choose_names_the_best_trial_or_the_nearest(command, fairpriv):
    trials = pd.read_csv(command.folder / "trials.csv").query("epsilon <= 0.5 and gap <= 0.04")
    best = trials.trial[trials.accuracy == trials.accuracy.max()]
    answer = fairpriv(f"choose {command.folder} --epsilon 0.5 --max-gap 0.04")[1]
    assert int(re.search(r"is trial (\d+):", answer)[1]) in set(best)
    answer = fairpriv(f"choose {command.folder} --epsilon 0.001")[1]
    assert answer.startswith("NONE")
    assert answer.count("Near it is trial") == 3


def test_the_saved_model_scores_raw_rows_without_jax(command, tmp_path):
    rows = pd.read_csv(command.folder.parent / "t.csv")
    rows.drop(columns="approved").iloc[:, ::-1].to_csv(tmp_path / "rows.csv", index=False)
    program = "import sys; sys.modules['jax'] = None; import fairpriv_jax.__main__"
    arguments = "predict", command.folder, "rows.csv", "--out", "scores.csv"
    subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path, check=True)
    predictions = pd.read_csv(tmp_path / "scores.csv").prediction
    assert (predictions == rows.approved).mean() > 0.75
    assert np.ptp((predictions == "yes").groupby(rows.team).mean()) < 0.06


def test_a_result_plots_itself_and_shows_in_a_notebook(study):
    figure = study.plot()
    assert len(figure.subfigs) == 5
    figure.savefig(io.BytesIO(), format="png")
    shown = study._repr_html_()
    assert shown.count("<img alt") == 4
    assert "<img src=x" not in shown
    assert "<script" not in shown


def test_names_stay_text_in_the_csv_files(study):
    for name, column in ("chernoff.csv", "group"), ("chernoff_difference.csv", "groups"):
        assert pd.read_csv(io.StringIO(study.contents()[name]))[column][0].startswith("'=<img")


def test_the_page_works_offline_in_a_browser(command, study):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the path.")
    url, trials, events = (command.folder / "report.html").as_uri(), study.front.trials, []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        for event in "dialog", "pageerror":
            page.on(event, lambda found: events.append(found))
        page.on("request", lambda request: request.url == url or events.append(request.url))
        page.goto(url)
        text = page.inner_text("body")
        for part in (
            HOSTILE,
            "<b>age</b>",
            "not private",
            "Privacy statement",
            "jax 0.",
            "trials: 16",
        ):
            assert part in text
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        page.wait_for_selector(".gl-container canvas")
        labels = page.evaluate("document.querySelector('.js-plotly-plot').data[1].text")
        assert len(labels) == trials.on_front.sum()
        assert "batch size" in labels[0]

        def shown():
            return set(
                map(int, page.locator("tr[data-epsilon]:visible td:first-child").all_inner_texts())
            )

        assert shown() == set(trials.trial[trials.on_front])
        page.uncheck("[name=front]")
        page.fill("[name=epsilon]", "0.5")
        page.fill("[name=gap]", str(trials.gap.median()))
        assert shown() == set(trials.query("epsilon <= 0.5 and gap <= gap.median()").trial)
        page.fill("[name=epsilon]", "0")
        assert page.inner_text("output") == "No trial meets these limits."
    assert not events
