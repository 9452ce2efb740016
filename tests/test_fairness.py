import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from aif360.datasets import BinaryLabelDataset
from aif360.metrics import BinaryLabelDatasetMetric
from fairlearn.metrics import demographic_parity_difference

from fairpriv_jax import fairness

fit_thresholds = jax.jit(fairness.fit_thresholds)


def scored_rows(seed, rows=20_000, groups=2):
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, rows)
    logits = (generator.normal(size=rows) * 1.5 - 1.5 + group).astype("f")
    return logits, (logits + generator.logistic(size=rows) > 0).astype(int), group


def counts_of(positives, sizes):
    return np.array([[[n - k, k], [0, 0]] for k, n in zip(positives, sizes, strict=True)], float)


@pytest.mark.parametrize("groups", [2, 4])
def test_gap_and_accuracy_match_fairlearn(groups):
    logits, labels, group = scored_rows(groups, 2000, groups)
    counts = fairness.confusion(logits > 0, labels, group, group_count=groups)
    expected = demographic_parity_difference(labels, logits > 0, sensitive_features=group)
    assert fairness.parity_gap(counts) == pytest.approx(expected, abs=1e-6)
    assert fairness.accuracy(counts) == pytest.approx(((logits > 0) == labels).mean())


def test_gap_matches_aif360():
    logits, labels, group = scored_rows(0, 2000)
    frame = pd.DataFrame({"decision": logits > 0, "group": group}, dtype=float)
    dataset = BinaryLabelDataset(
        df=frame, label_names=["decision"], protected_attribute_names=["group"]
    )
    oracle = BinaryLabelDatasetMetric(dataset, [{"group": 0}], [{"group": 1}])
    gap = fairness.parity_gap(fairness.confusion(logits > 0, labels, group, group_count=2))
    assert gap == pytest.approx(abs(oracle.statistical_parity_difference()), abs=1e-6)


def test_one_group_has_no_gap():
    assert np.isnan(fairness.parity_gap(counts_of([1, 0], [5, 0])))


def test_the_interval_is_newcombes_and_narrows_with_rows():
    assert fairness.parity_gap_interval(counts_of([1, 2], [5, 5]))[0] == 0
    assert fairness.parity_gap_interval(counts_of([1000, 2000], [5000, 5000]))[0] > 0.18
    worked_example = fairness.parity_gap_interval(counts_of([56, 48], [70, 80]))
    np.testing.assert_allclose(worked_example, [0.0524, 0.3339], atol=1e-4)


@pytest.mark.parametrize(("groups", "max_gap"), [(2, 0.0), (2, 0.05), (3, 0.1), (2, 1.0)])
def test_thresholds_are_as_accurate_as_brute_force(groups, max_gap):
    logits, labels, group = scored_rows(1, groups=groups)
    histogram = fairness.score_histogram(logits, labels, group, group_count=groups)
    decisions = fit_thresholds(histogram, max_gap=max_gap, margin=0.0).decide(logits, group)
    counts = fairness.confusion(decisions, labels, group, group_count=groups)

    rates = np.linspace(0, 1, 41)
    correct = [
        [((logits[own] > t) == labels[own]).sum() for t in np.quantile(logits[own], 1 - rates)]
        for own in (group == g for g in range(groups))
    ]
    best = max(
        sum(c[i] for c, i in zip(correct, choice, strict=True))
        for choice in itertools.product(range(41), repeat=groups)
        if max(choice) - min(choice) <= round(max_gap * 40)
    )
    assert fairness.parity_gap(counts) <= max_gap + 0.003
    assert fairness.accuracy(counts) >= best / len(labels) - 0.003


def test_swapping_the_codes_of_groups_and_labels_gives_the_same_decisions():
    logits, labels, group = scored_rows(2)

    def decide(logits, labels, group):
        histogram = fairness.score_histogram(logits, labels, group, group_count=2)
        return np.asarray(fit_thresholds(histogram, max_gap=0.05).decide(logits, group))

    decisions = decide(logits, labels, group)
    assert (decisions == decide(logits, labels, 1 - group)).all()
    assert (decisions == ~decide(-logits, 1 - labels, group)).mean() > 0.9995


def test_a_group_lost_in_the_noise_is_reported_and_does_not_spoil_the_others():
    logits, labels, group = scored_rows(3)
    group[:5] = 2
    histogram = fairness.score_histogram(logits, labels, group, group_count=3)
    noisy = histogram + 10 * np.random.default_rng(0).normal(size=histogram.shape)
    thresholds = fit_thresholds(noisy, max_gap=0.05, noise=10.0)
    counts = fairness.confusion(thresholds.decide(logits, group), labels, group, group_count=3)
    assert thresholds.supported.tolist() == [True, True, False]
    assert fairness.parity_gap(counts[:2]) < 0.06
    assert abs(thresholds.logits[2]) < 2
