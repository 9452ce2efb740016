import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


def run_page(name):
    names = {"__name__": "__main__"}
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for snippet in re.findall(r"```python\n(.*?)```", page, flags=re.S):
        exec(snippet, names)
    return names


def run_example(name):
    return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(fairpriv):
    """Figures may differ. The study and what reads it are left to the commands' own tests."""
    assert run_page("tutorial.md")["training"].summary["test_accuracy"] > 0.8
    page = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    shown = re.findall(r"^\$ fairpriv ((?:train|predict) .*)\n((?:[^$`].*\n)+)", page, flags=re.M)
    assert len(shown) == 3
    figures = r"[\d.]+|(?<=, which ).*"  # a verdict this close may go either way
    for command, lines in shown:
        printed = re.sub(figures, "", "".join(fairpriv(command)[1:]))
        assert all(line in printed for line in re.sub(figures, "", lines).splitlines())


@pytest.mark.slow
def test_the_scores_page_runs():
    assert [*run_page("scores.md")["scored"]] == [
        "prediction",
        "probability",
        "reason_1",
        "reason_2",
    ]


@pytest.mark.slow
def test_the_learners_page_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert run_page("learners.md")["training"].summary["test_accuracy"] > 0.82


def test_the_glossarys_bounds_are_right():
    page = (ROOT / "docs/glossary.md").read_text(encoding="utf-8")
    epsilons, bounds = (
        np.array(re.findall(r"[\d.]+", re.search(rf"\| {row} \|.*", page)[0]), float)
        for row in ("ε", "Right at most")
    )
    np.testing.assert_allclose(bounds, 100 / (1 + np.exp(-epsilons)), atol=0.05)


@pytest.mark.slow
def test_the_opacus_page_runs_and_meets_its_target():
    assert 0.99 < run_page("opacus.md")["epsilon"] <= 1


@pytest.mark.slow
def test_the_fairness_page_runs_and_its_stage_is_covered():
    names = run_page("fairness.md")
    assert names["covered"].summary["epsilon"] <= 1
    assert names["covered"].groups.positive_rate.tolist() == pytest.approx([0.2, 0.2], abs=0.03)
    assert names["uncovered"].summary["epsilon"] is None


@pytest.mark.slow
def test_the_python_page_runs_and_agrees_with_aif360(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    names = run_page("python.md")
    assert -0.06 < names["metric"].statistical_parity_difference() < 0
    assert names["scores"].min() > 0.83


@pytest.mark.slow
def test_the_functions_page_runs_and_its_results_are_sound():
    names = run_page("functions.md")
    logits = names["model"].apply({"params": names["trained"]}, names["x"])[:, 0]
    assert ((logits > 0) == names["y"]).mean() > 0.84
    assert names["found"].on_front.sum() > 8


@pytest.mark.slow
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
            assert path.is_file(), f"{page.name} links to {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), flags=re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_ci_calls_the_readmes_test_command():
    (command,) = re.findall(r".*pytest\n", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert command.strip() in (ROOT / ".ci/run").read_text()


@pytest.mark.slow
def test_the_estimator_example_finds_the_truth():
    names = run_example("custom_estimator.py")
    assert names["curves"].value[0] == pytest.approx([0.5, 0.25], rel=0.1)


@pytest.mark.slow
def test_the_stage_example_is_covered():
    statement = run_example("custom_stage.py")["training"].model.statement
    assert "Before training: BalanceGroups" in [charge.stage for charge in statement.ledger]
    assert statement.epsilon <= 1


@pytest.mark.slow
def test_the_network_example_beats_the_scorecard():
    names = run_example("own_network.py")
    network, scorecard = (names[own].summary["test_accuracy"] for own in ("network", "scorecard"))
    assert network > scorecard + 0.05


@pytest.mark.slow
def test_the_noise_sweep_example_costs_the_minority_more():
    table = run_example("noise_sweep.py")["table"]
    loss = table.iloc[0] - table.iloc[-1]
    assert loss.minority > loss.majority > 0 and loss.epsilon > 0
