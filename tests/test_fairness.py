import fairlearn.metrics as fairlearn
import jax
import numpy as np
import pandas as pd
import pytest
from aif360.datasets import BinaryLabelDataset
from aif360.metrics import ClassificationMetric
from scipy import stats

from fairpriv_jax import fairness

METRICS = "parity", "impact", "opportunity", "odds"


def decided_rows(seed, groups):
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, 2000)
    logits = generator.normal(size=2000) * 1.5 - 1.5 + group
    return logits > 0, (logits + generator.logistic(size=2000) > 0).astype(int), group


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
        assert fairness.gap(counts, metric) == pytest.approx(expected, abs=1e-6)
    assert fairness.accuracy(counts) == pytest.approx((decisions == labels).mean())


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
    assert fairness.disparate_impact(counts) == pytest.approx(oracle.disparate_impact())
    assert fairness.gap(counts) == pytest.approx(-oracle.statistical_parity_difference())
    assert fairness.gap(counts, "opportunity") == pytest.approx(
        -oracle.equal_opportunity_difference()
    )
    assert fairness.gap(counts, "odds") == pytest.approx(oracle.equalized_odds_difference())


def test_an_undefined_rate_is_not_zero():
    assert np.isnan(fairness.gap(counts_of([1, 0], [5, 0])))
    no_positives = counts_of([1, 2], [5, 5])
    no_positives[0, 1] = 1, 3
    np.testing.assert_array_equal(fairness.rates(no_positives, "opportunity"), [[0.75, np.nan]])
    for metric in "opportunity", "odds":
        assert np.isnan(
            [fairness.gap(no_positives, metric), *fairness.gap_interval(no_positives, metric)]
        ).all()
    assert np.isnan(fairness.disparate_impact(counts_of([0, 0], [5, 5])))


def test_the_intervals_are_wilsons_and_newcombes_and_narrow_with_rows():
    assert fairness.gap_interval(counts_of([1, 2], [5, 5]))[0] == 0
    assert fairness.gap_interval(counts_of([1000, 2000], [5000, 5000]))[0] > 0.18
    worked_example = counts_of([56, 48], [70, 80])
    np.testing.assert_allclose(fairness.gap_interval(worked_example), [0.0524, 0.3339], atol=1e-4)
    wilson = stats.binomtest(56, 70).proportion_ci(method="wilson")
    np.testing.assert_allclose(
        np.array(fairness.rate_intervals(worked_example))[:, 0, 0], wilson, atol=1e-6
    )


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("spread", [0.0, 0.3])
def test_the_gaps_interval_covers_the_truth_with_many_groups(metric, spread):
    chances = np.linspace(0.5, 0.5 + spread, 5)[:, None] * [0.4, 1.0]
    cells = np.stack([1 - chances, chances], axis=-1) / 10
    draws = np.random.default_rng(0).multinomial(1500, cells.ravel(), 1000).reshape(-1, 5, 2, 2)
    lower, upper = jax.jit(jax.vmap(lambda c: fairness.gap_interval(c, metric)))(draws.astype("f"))
    truth = fairness.gap(cells, metric)
    assert ((lower <= truth) & (truth <= upper)).mean() > 0.935
    assert np.median(upper - lower) < 0.45


def test_the_papers_standards():
    met = [fairness.standards_met(counts_of([k, 50], [100, 100])) for k in (45, 40, 39)]
    assert [[bool(ok) for ok in each.values()] for each in met] == [
        [True, True, True],
        [True, False, True],
        [False, False, False],
    ]
