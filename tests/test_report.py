import io
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fairpriv_jax

pytestmark = pytest.mark.slow
HOSTILE = "=<img src=x onerror=alert(1)></script>$\\bad$"


@pytest.fixture(scope="module")
def study(people, roles):
    frame = people.replace({"team": {"a": HOSTILE}}).rename(columns={"age": "<b>age</b>"})
    return fairpriv_jax.study(frame, **roles, privileged="b", trials=8, seed=0)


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


def test_the_page_works_offline_in_a_browser(study, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not on the path.")
    url, trials, events = study.save(tmp_path).as_uri(), study.front.trials, []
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
            "trials: 8",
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
