import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
from aif360.algorithms.postprocessing import RejectOptionClassification
from aif360.algorithms.preprocessing import DisparateImpactRemover, Reweighing
from scipy import stats

from fairpriv_jax import InputError, fairness
from fairpriv_jax.data import AIF360Postprocessor, AIF360Preprocessor
from fairpriv_jax.dataset import Dataset
from fairpriv_jax.fairness import Exact, GroupThresholds, Limit, PaperRepair, RejectOption, Repair
from fairpriv_jax.pipeline.evidence import NoisyEvidence
from fairpriv_jax.privacy import Mechanism

KEY = jax.random.key(0)
SIDES = {"unprivileged_groups": [{"g": 0}], "privileged_groups": [{"g": 1}]}


def scored_rows(seed, rows=20_000, groups=2):
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, rows)
    logits = (generator.normal(size=rows) * 1.5 - 1.5 + group).astype("f")
    return Dataset(logits, (logits + generator.logistic(size=rows) > 0).astype(int), group)


def fitted(stage, rows, groups=2, noise=0.0, knots=None):
    return _fitted(stage, rows, groups, noise, knots)


@jax.jit(static_argnums=2)
def _fitted(stage, rows, groups, noise, knots):
    return stage.fit(NoisyEvidence(KEY, Exact(rows, groups, knots), Mechanism(noise)))


def counted(rule, rows, groups=2):
    decisions = rule.decide(rows.features, rows.groups)
    return fairness.confusion(decisions, rows.labels, rows.groups, group_count=groups)


def one_column(a, b):
    groups = np.repeat([0, 1], [len(a), len(b)])
    return Dataset(np.array([*a, *b], "f")[:, None], groups * 0, groups)


@pytest.mark.parametrize(
    ("groups", "max_gap", "metric"),
    [
        (2, 0.0, "parity"),
        (2, 0.05, "parity"),
        (2, 1.0, "parity"),
        (3, 0.1, "parity"),
        (2, 0.2, "impact"),
        (2, 0.03, "opportunity"),
        (2, 0.06, "odds"),
    ],
)
def test_thresholds_are_as_accurate_as_brute_force(groups, max_gap, metric):
    rows = scored_rows(1, groups=groups)
    counts = counted(
        fitted(GroupThresholds(Limit(max_gap, metric, 0.0)), rows, groups), rows, groups
    )

    shares = np.linspace(0, 1, 201 if groups == 2 else 41)
    cuts = np.array(
        [np.quantile(rows.features[rows.groups == g], shares) for g in range(groups)], "f"
    )
    each = np.array([counted(fairness.Thresholds(cut, None), rows, groups) for cut in cuts.T])
    choices = each[list(itertools.product(range(len(shares)), repeat=groups)), range(groups)]
    best = fairness.accuracy(choices)[fairness.gap(choices, metric) <= max_gap + 3e-4].max()
    assert fairness.gap(counts, metric) <= max_gap + (0.003 if metric == "parity" else 0.01)
    assert fairness.accuracy(counts) >= best - 0.003


@pytest.mark.parametrize("stage", [GroupThresholds, RejectOption])
def test_swapping_the_codes_of_groups_and_labels_gives_the_same_decisions(stage):
    def decide(rows):
        rule = fitted(stage(Limit(0.05, "parity", 0.0)), rows)
        assert fairness.gap(counted(rule, rows)) < 0.054
        return np.asarray(rule.decide(rows.features, rows.groups))

    rows = scored_rows(2)
    decisions = decide(rows)
    assert (decisions == decide(replace(rows, groups=1 - rows.groups))).all()
    assert (
        decisions == ~decide(Dataset(-rows.features, 1 - rows.labels, rows.groups))
    ).mean() > 0.999


def test_a_group_lost_in_the_noise_is_reported_and_does_not_spoil_the_others():
    rows = scored_rows(3)
    rows.groups[:5] = 2
    rule = fitted(GroupThresholds(Limit(0.05, "parity", 1.0)), rows, 3, noise=10.0)
    assert rule.supported.tolist() == [True, True, False]
    assert fairness.gap(counted(rule, rows, 3)[:2]) < 0.06
    assert abs(rule.logits[2]) < 2


def test_thresholds_hold_the_limit_on_average_under_heavy_noise():
    rows = scored_rows(7, 12_000)
    rows = replace(rows, features=rows.features / 4)  # as after noisy training, few bins are filled

    def gap(key):
        rule = GroupThresholds(Limit(0.03)).fit(NoisyEvidence(key, Exact(rows, 2), Mechanism(80.0)))
        return fairness.gap(counted(rule, rows))

    assert jax.jit(jax.vmap(gap))(jax.random.split(KEY, 40)).mean() < 0.04


def test_the_papers_reject_option_gives_aif360s_band():
    rows = scored_rows(4, 600)
    ours = fairness.PaperRejectOption(privileged=1).fit(Exact(rows, 2))
    theirs = AIF360Postprocessor(RejectOptionClassification(**SIDES)).fit(Exact(rows, 2))
    np.testing.assert_allclose(ours.logits, theirs.logits, atol=1e-5)
    assert ours.feasible
    assert ours.logits[0] < ours.logits[1]


def test_with_no_feasible_band_the_smallest_gap_is_chosen_and_it_says_so():
    rows = scored_rows(4, 600)
    rule = fairness.PaperRejectOption(privileged=1, lower=-0.9, upper=-0.8).fit(Exact(rows, 2))
    assert not rule.feasible
    assert fairness.gap(counted(rule, rows)) < 1e-3


@pytest.mark.parametrize(("level", "groups"), [(0.3, 2), (0.5, 2), (1.0, 2), (0.7, 3)])
def test_the_papers_repair_gives_aif360s_values(level, groups):
    generator = np.random.default_rng(groups)
    group = generator.integers(0, groups, 700)
    columns = [
        generator.normal(group),
        generator.poisson(3 + 2 * group),
        generator.random(700) < 0.2,
    ]
    rows = Dataset(np.array(columns, "f").T, group % 2, group)
    ours = PaperRepair(level).fit(Exact(rows, groups)).transform(rows).features
    theirs = AIF360Preprocessor(DisparateImpactRemover(level)).fit(Exact(rows, groups))
    np.testing.assert_array_equal(ours, theirs.transform(rows).features)
    assert (ours != rows.features).mean() > 0.2


def test_the_papers_repair_by_hand():
    rows = one_column([1, 2, 3, 4, 5], [10, 20, 30, 40, 50])
    repaired = PaperRepair(0.5).fit(Exact(rows, 2)).transform(rows).features
    assert repaired[:, 0].tolist() == [1, 2, 3, 4, 5, 4, 5, 10, 20, 30]


@pytest.mark.parametrize(
    ("stage", "middle", "top"), [(Repair(1.0), 16.5, 27.5), (PaperRepair(1.0), 3, 5)]
)
def test_a_repair_transforms_new_rows_alone_or_together(stage, middle, top):
    rows = one_column([1, 2, 3, 4, 5], [10, 20, 30, 40, 50])
    remapping = stage.fit(Exact(rows, 2, np.arange(51.0)[None]))
    together = remapping.transform(one_column([3], [30, 999, np.nan])).features[:, 0]
    np.testing.assert_allclose(together, [middle, middle, top, np.nan])
    assert remapping.transform(one_column([], [30])).features[0, 0] == together[1]


def test_a_repair_keeps_a_column_of_ties():
    rows = one_column([1, 1, 1, 1], [0, 1, 1, 1])
    repaired = fitted(Repair(1.0), rows, knots=np.arange(2.0)[None]).transform(rows).features
    assert repaired[:, 0].tolist() == [1, 1, 1, 1, 0.5, 1, 1, 1]


@pytest.mark.parametrize("noise", [0.0, 10.0])
def test_repair_closes_the_distance_between_groups_in_step_with_its_level(noise):
    rows = scored_rows(5)
    rows, knots = replace(rows, features=rows.features[:, None]), np.linspace(-7, 7, 129)[None]
    distances = []
    for level in 0.0, 0.5, 1.0:
        x = fitted(Repair(level), rows, noise=noise, knots=knots).transform(rows).features[:, 0]
        distances.append(stats.wasserstein_distance(x[rows.groups == 0], x[rows.groups == 1]))
    np.testing.assert_allclose(distances, [1, 0.5, 0], atol=0.07)


def test_reweighing_gives_aif360s_weights():
    rows = scored_rows(6, 2000)
    rows = replace(rows, features=rows.features[:, None])
    theirs = AIF360Preprocessor(Reweighing(**SIDES)).fit(Exact(rows, 2))
    np.testing.assert_allclose(fitted(fairness.Reweigh(), rows).table, theirs.table, rtol=1e-5)
    assert np.ptp(theirs.table) > 0.3


def test_evidence_is_noisier_for_a_smaller_share_or_more_histograms_and_then_runs_out():
    evidence = NoisyEvidence(KEY, Exact(one_column([1], [2]), 2), Mechanism(3.0))
    one, noise = evidence.count(lambda r: (r.groups,), (5000,), share=0.25)
    four, more = evidence.count(
        lambda r: (r.groups[:, None], r.features.repeat(4, 1)), (50, 50), share=0.25
    )
    assert (noise, more) == (6.0, 12.0)
    np.testing.assert_allclose([one.std(), four.std()], [6, 12], rtol=0.04)
    assert abs(np.corrcoef(one, four.ravel()[:5000])[0, 1]) < 0.05
    with pytest.raises(InputError, match="left"):
        evidence.count(lambda r: (r.groups,), (2,), share=0.6)
    with pytest.raises(InputError, match="vmap"):
        jax.vmap(lambda t: evidence.count(lambda r: (r.groups > t,), (2,), share=0.1))(np.ones(3))
    with pytest.raises(InputError, match="reads_rows"):
        evidence.rows()


def test_a_count_cannot_let_one_row_move_anothers_cell():
    counts, _ = Exact(scored_rows(0, 50), 2).count(
        lambda r: (r.features > r.features.mean(),), (2,)
    )
    assert counts.tolist() == [50, 0]
