"""The saved file, and `predict`. None of this trains."""

import json
import warnings
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairpriv_jax
from fairpriv_jax import InputError
from fairpriv_jax.model import Model

FILES = {version: Path(__file__).with_name(f"model_v{version}.json") for version in (1, 2, 3)}
ROWS = pd.DataFrame({"hours": [10, 30, 30, 30], "job": [*"xxyy"], "team": [*"abab"]})
PAIR = {
    "columns": [0, 1],
    "bins": [[0, 1, 1], [0, 1]],
    "shares": [[0.5, 0.5], [0.25, 0.75]],
    "scores": [[-8.0, 0.0], [0.0, 0.0]],
}


def predicted(rows, model=FILES[3]):
    """The decisions, and the warnings as one text."""
    with warnings.catch_warnings(record=True, action="always") as doubts:
        decisions = fairpriv_jax.predict(model, rows).prediction.tolist()
    return decisions, " ".join(str(doubt.message) for doubt in doubts)


@pytest.mark.parametrize("version", FILES)
def test_a_file_of_each_version_opens_whole_and_predicts(version):
    assert predicted(ROWS, FILES[version]) == (["no", "no", "yes", "yes"], "")
    migrated = Model.from_json(FILES[version].read_text()).to_json()
    assert json.loads(migrated) == json.loads(FILES[3].read_text())


def test_scores_and_reasons_by_hand():
    curve = {"offsets": [0, 1, 0], "knots": [-9, 9], "log_odds": [-18, 18], "fitted": True}
    saved = json.loads(FILES[3].read_text()) | {"pairs": [PAIR], "calibration": curve}
    model = Model.from_json(json.dumps(saved))
    rows = pd.DataFrame({"hours": [10, 40, 40, 0], "job": [*"xxyy"], "team": [*"abaa"]})
    found = fairpriv_jax.predict(model, rows.reindex([0, 1, 2, 3, 9]), scores=True, reasons=3)
    np.testing.assert_allclose(found.probability, expit(2 * np.array([-1, 3, 4, -8, np.nan])), 1e-5)
    # The pair's mean is −1, and each column gets the mean of what it adds first and last.
    places = np.array([[0.25, np.nan], [1, np.nan], [1, 0], [0, 0]], np.float32)
    expected = [[-1 - 0.5, -1 + 1.5], [2 + 0.5, -1 + 0.5], [2 + 2.5, 1 - 1.5], [-2 - 2.5, 1 - 4.5]]
    np.testing.assert_allclose(model.scorer.contributions(places), expected)
    reasons = found[["reason_1", "reason_2", "reason_3"]].fillna("").agg(" ".join, axis=1)
    assert reasons.str.strip().tolist() == ["hours", "job", "job", "hours job", ""]


def test_an_earlier_models_scores_come_with_a_warning():
    with pytest.warns(UserWarning, match="not calibrated"):
        assert fairpriv_jax.predict(FILES[2], ROWS, scores=True).probability[0] == pytest.approx(
            expit(-1)
        )


def test_an_earlier_files_no_break_spaces_still_match():
    text = FILES[2].read_text().replace('"y"', '"y\u00a0z"').replace('"b"', '"b\u00a0c"')
    rows = ROWS.replace({"y": "y\u00a0z", "b": "b\u00a0c"})
    assert predicted(rows, Model.from_json(text)) == predicted(ROWS)


def test_a_row_gets_the_same_decision_alone_and_an_empty_row_keeps_its_place():
    together, _ = predicted(ROWS)
    assert [predicted(ROWS[row : row + 1])[0][0] for row in range(4)] == together
    assert pd.isna(predicted(ROWS.reindex([0, 99, 1]))[0]).tolist() == [False, True, False]


def test_an_unseen_or_missing_group_gets_the_common_threshold():
    saved = json.loads(FILES[3].read_text())
    saved["thresholds"]["common"] = -0.5
    rows = pd.DataFrame({"hours": [14, 16, 16, 16], "job": "x", "team": ["c", "c", None, "A"]})
    decisions, doubts = predicted(rows, Model.from_json(json.dumps(saved)))
    assert decisions == ["no", "yes", "yes", "no"]
    assert "3 of 4 rows are in no group" in doubts


@pytest.mark.parametrize(
    ("change", "doubt"),
    [
        ({"hours": 100 * ROWS.hours}, "'hours', 4 are beyond the model's bounds of 0 to 40"),
        ({"hours": [None, None, None, 3]}, "'hours', 3 are blank"),
        ({"job": "judge"}, "'job', 4 are unknown to the model, such as 'judge'"),
    ],
)
def test_a_column_that_tells_the_model_little_is_named_with_counts(change, doubt):
    assert doubt in predicted(ROWS.assign(**change))[1]


def test_skipped_sheets_are_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "rows.xlsx") as book:
        for name in "January", "February":
            ROWS.to_excel(book, sheet_name=name, index=False)
    assert "February" in predicted(path)[1]


@pytest.mark.parametrize(
    ("place", "value"),
    [
        (("layout", "columns", 0, "knots"), [40.0, 0.0]),
        (("layout", "columns", 0, "knots"), [0.0, 1.0, 2.0]),
        (("layout", "columns", 1, "name"), "hours"),
        (("layout", "label_values"), ["no", "no"]),
        (("layout", "group_names"), ["a"]),
        (("scores", 0, 1), float("nan")),
        (("intercept",), "0"),
        (("thresholds", "common"), None),
        (("statement", "epsilon"), -1),
        (("remappings",), [{"knots": [[0, 1]], "targets": [[0, 1]]}]),
        (("learner",), "forest"),
        (("group_blind",), "no"),
        (("version",), 0),
        (("means",), [0.0]),
        (("calibration", "log_odds"), [1.0, -1.0]),
        (("calibration", "offsets"), [0.0]),
        (("pairs",), [PAIR | {"columns": [0, 2]}]),
        (("pairs",), [PAIR | {"bins": [[0, 1, 2], [0, 1]]}]),
    ],
)
def test_a_damaged_file_is_refused(place, value):
    saved = json.loads(FILES[3].read_text())
    reduce(getitem, place[:-1], saved)[place[-1]] = value
    with pytest.raises(InputError, match="damaged"):
        Model.from_json(json.dumps(saved))


def test_a_cut_or_newer_file_is_refused():
    text = FILES[3].read_text()
    for length in np.random.default_rng(0).integers(0, len(text) - 2, 20):
        with pytest.raises(InputError, match="damaged"):
            Model.from_json(text[:length])
    with pytest.raises(InputError, match="upgrade"):
        Model.from_json(text.replace('"version": 3', '"version": 4'))
