import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run_page(name):
    names = {"__name__": "__main__"}
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for snippet in re.findall(r"```python\n(.*?)```", page, flags=re.S):
        exec(snippet, names)
    return names


def test_the_opacus_page_runs_and_meets_its_target():
    assert 0.99 < run_page("opacus.md")["epsilon"] <= 1


def test_the_fairness_page_runs_and_its_stage_is_covered():
    names = run_page("fairness.md")
    assert names["covered"].summary["epsilon"] <= 1
    assert names["covered"].groups.positive_rate.tolist() == pytest.approx([0.2, 0.2], abs=0.02)
    assert names["uncovered"].summary["epsilon"] is None


def test_the_python_page_runs_and_agrees_with_aif360(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = run_page("python.md")
    assert -0.06 < names["metric"].statistical_parity_difference() < 0
    assert names["scores"].min() > 0.83


def test_the_functions_page_runs_and_its_results_are_sound():
    names = run_page("functions.md")
    logits = names["model"].apply({"params": names["trained"]}, names["x"])[:, 0]
    assert ((logits > 0) == names["y"]).mean() > 0.84
    assert names["found"].on_front.sum() > 8


def test_the_sweeps_page_runs_and_noise_costs_accuracy():
    accuracy = run_page("sweeps.md")["table"].groupby("noise").accuracy.mean()
    assert accuracy[1.0] > 0.9 > accuracy[100.0]


def test_every_snippet_and_example_has_a_test_and_every_link_a_target():
    tests = Path(__file__).read_text(encoding="utf-8")
    assert all(path.name in tests for path in (ROOT / "examples").glob("*.py"))
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = page.read_text(encoding="utf-8")
        assert "```python" not in text or f'run_page("{page.name}")' in tests
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([^):]*)\)", text):
            path = page.parent / target if target else page
            assert path.is_file()
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), flags=re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r".*pytest\n", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert command.strip() in (ROOT / ".ci/run").read_text()


def test_the_example_runs_and_finds_the_truth():
    names = runpy.run_path(str(ROOT / "examples/custom_estimator.py"))
    assert names["curves"].value[0] == pytest.approx([0.5, 0.25], rel=0.1)
