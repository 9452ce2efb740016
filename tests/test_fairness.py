import fairlearn.metrics as fairlearn
import jax
import numpy as np
import pandas as pd
import pytest
from aif360.datasets import BinaryLabelDataset
from aif360.metrics import ClassificationMetric
from scipy import stats

from fairpriv_jax import InputError, fairness

METRICS = "parity", "impact", "opportunity", "odds"
gap, gap_interval, rates = (
    jax.jit(function, static_argnames="metric")
    for function in (fairness.gap, fairness.gap_interval, fairness.rates)
)


def decided_rows(seed, groups):
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, 600)
    logits = generator.normal(size=600) * 1.5 - 1.5 + group
    return logits > 0, (logits + generator.logistic(size=600) > 0).astype(int), group


def counts_of(positives, sizes):
    return np.array([[[n - k, k], [0, 0]] for k, n in zip(positives, sizes, strict=True)], float)


@pytest.mark.parametrize("groups", [2, 4])
def test_all_metrics_match_fairlearn(groups):
    decisions, labels, group = decided_rows(groups, groups)
    counts = fairness.confusion(decisions, labels, group, group_count=groups)
    oracles = [
        fairlearn.demographic_parity_difference,
        lambda *a, **k: 1 - fairlearn.demographic_parity_ratio(*a, **k),
        fairlearn.equal_opportunity_difference,
        fairlearn.equalized_odds_difference,
    ]
    for metric, oracle in zip(METRICS, oracles, strict=True):
        expected = oracle(labels, decisions, sensitive_features=group)
        assert gap(counts, metric) == pytest.approx(expected, abs=1e-6)
    assert jax.jit(fairness.accuracy)(counts) == pytest.approx((decisions == labels).mean())


def test_all_metrics_match_aif360():
    decisions, labels, group = decided_rows(0, 2)
    truth, predicted = (
        BinaryLabelDataset(
            df=pd.DataFrame({"y": y, "g": group}, dtype=float),
            label_names=["y"],
            protected_attribute_names=["g"],
        )
        for y in (labels, decisions)
    )
    oracle = ClassificationMetric(truth, predicted, [{"g": 0}], [{"g": 1}])
    counts = fairness.confusion(decisions, labels, group, group_count=2)
    assert jax.jit(fairness.disparate_impact)(counts) == pytest.approx(oracle.disparate_impact())
    assert gap(counts) == pytest.approx(-oracle.statistical_parity_difference())
    assert gap(counts, "opportunity") == pytest.approx(-oracle.equal_opportunity_difference())
    assert gap(counts, "odds") == pytest.approx(oracle.equalized_odds_difference())


def test_an_undefined_rate_is_not_zero():
    assert np.isnan(gap(counts_of([1, 0], [5, 0])))
    no_positives = counts_of([1, 2], [5, 5])
    no_positives[0, 1] = 1, 3
    np.testing.assert_array_equal(rates(no_positives, "opportunity"), [[0.75, np.nan]])
    for metric in "opportunity", "odds":
        assert np.isnan([gap(no_positives, metric), *gap_interval(no_positives, metric)]).all()
    assert np.isnan(jax.jit(fairness.disparate_impact)(counts_of([0, 0], [5, 5])))


def test_the_intervals_are_wilsons_and_newcombes_and_narrow_with_rows():
    assert gap_interval(counts_of([1, 2], [5, 5]))[0] == 0
    assert gap_interval(counts_of([1000, 2000], [5000, 5000]))[0] > 0.18
    worked_example = counts_of([56, 48], [70, 80])
    np.testing.assert_allclose(gap_interval(worked_example), [0.0524, 0.3339], atol=1e-4)
    wilson = stats.binomtest(56, 70).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        np.array(jax.jit(fairness.rate_intervals)(worked_example))[:, 0, 0], wilson, atol=1e-6
    )


@pytest.mark.parametrize("metric", METRICS)
def test_the_gaps_interval_covers_the_truth_with_many_groups(metric):
    intervals = jax.jit(jax.vmap(lambda counts: fairness.gap_interval(counts, metric)))
    for spread in 0.0, 0.3:
        chances = np.linspace(0.5, 0.5 + spread, 4)[:, None] * [0.4, 1.0]
        cells = np.stack([1 - chances, chances], axis=-1) / 8
        draws = np.random.default_rng(0).multinomial(1200, cells.ravel(), 1000).astype("f")
        lower, upper = np.array(intervals(draws.reshape(-1, 4, 2, 2)))
        truth = float(gap(cells, metric))
        assert ((lower <= truth) & (truth <= upper)).mean() > 0.935
        assert np.median(upper - lower) < 0.45


@pytest.mark.parametrize("stray", [2, -1, 0.5, np.nan])
@pytest.mark.parametrize("name", ["decisions", "labels", "groups"])
def test_a_third_class_is_refused_or_under_jit_makes_the_counts_nan(name, stray):
    good = {"decisions": [1.0, 0, 1], "labels": [1.0, 1, 0], "groups": [0.0, 0, 1]}
    good = {key: np.array(values) for key, values in good.items()}
    bad = good | {name: np.array([0.0, stray, 1])}
    with pytest.raises(InputError, match=f"{name} must be from 0 to 1"):
        fairness.confusion(**bad, group_count=2)
    traced = jax.jit(fairness.confusion, static_argnames="group_count")
    assert np.isnan(traced(**bad, group_count=2)).all()
    assert traced(**good, group_count=2).tolist() == [[[0, 0], [1, 1]], [[0, 1], [0, 0]]]


def test_the_papers_standards():
    met = [jax.jit(fairness.standards_met)(counts_of([k, 50], [100, 100])) for k in (45, 40, 39)]
    assert [[bool(each[n]) for n in ("lenient", "strict", "four_fifths")] for each in met] == [
        [True, True, True],
        [True, False, True],
        [False, False, False],
    ]
