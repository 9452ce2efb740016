import math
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
from fairpriv_jax.fairness.limit import Measured
from fairpriv_jax.pipeline.evidence import NoisyEvidence

SIDES = {"unprivileged_groups": [{"g": 0}], "privileged_groups": [{"g": 1}]}


def scored_rows(seed, rows=20_000, groups=2):
    generator = np.random.default_rng(seed)
    group = generator.integers(0, groups, rows)
    logits = (generator.normal(size=rows) * 1.5 - 1.5 + group).astype("f")
    return Dataset(logits, (logits + generator.logistic(size=rows) > 0).astype(int), group)


def fitted(stage, rows, groups=2, noise=0.0, knots=None, seed=0):
    """Calls with the same shapes share a compilation, whatever their numbers."""
    normals = np.random.default_rng(seed).normal(size=(4, 400)).astype("f")
    return jax.device_get(_fitted(stage, rows, groups, noise, knots, normals))


@jax.jit(static_argnums=2, compiler_options={"xla_backend_optimization_level": 0})
def _fitted(stage, rows, groups, noise, knots, normals):
    unused = iter(normals)

    def draw(request):
        std = noise * (request.histograms / request.share) ** 0.5
        return std * next(unused)[: math.prod(request.shape)].reshape(request.shape), std

    return stage.fit(NoisyEvidence(Exact(rows, groups, knots), draw))


def counted(rule, rows, groups=2):
    decisions = rule.decide(rows.features, rows.groups)
    return np.asarray(fairness.confusion(decisions, rows.labels, rows.groups, group_count=groups))


gap, accuracy = jax.jit(fairness.gap, static_argnums=1), jax.jit(fairness.accuracy)


def one_column(a, b):
    groups = np.repeat([0, 1], [len(a), len(b)])
    return Dataset(np.array([*a, *b], "f")[:, None], groups * 0, groups)


@pytest.mark.slow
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
    choices = each[np.indices([len(shares)] * groups).reshape(groups, -1).T, range(groups)]
    choices = np.concatenate([counts[None], choices])
    gaps, accuracies = np.asarray(gap(choices, metric)), np.asarray(accuracy(choices))
    best = accuracies[1:][gaps[1:] <= max_gap + 3e-4].max()
    assert gaps[0] <= max_gap + (0.003 if metric == "parity" else 0.01)
    assert accuracies[0] >= best - 0.003


@pytest.mark.slow
@pytest.mark.parametrize("stage", [GroupThresholds, RejectOption])
def test_swapping_the_codes_of_groups_and_labels_gives_the_same_decisions(stage):
    def decide(rows):
        rule = fitted(stage(Limit(0.05, "parity", 0.0)), rows)
        assert gap(counted(rule, rows)) < 0.054
        return np.asarray(rule.decide(rows.features, rows.groups))

    rows = scored_rows(2)
    decisions = decide(rows)
    assert (decisions == decide(replace(rows, groups=1 - rows.groups))).all()
    assert (
        decisions == ~decide(Dataset(-rows.features, 1 - rows.labels, rows.groups))
    ).mean() > 0.999


@pytest.mark.slow
@pytest.mark.parametrize("stage", [GroupThresholds, RejectOption])
@pytest.mark.parametrize("shift", [-1.5, 1.0])
def test_the_common_threshold_is_the_most_accurate_single_one(stage, shift):
    rows = scored_rows(2)
    rule = fitted(stage(Limit(0.05)), replace(rows, features=rows.features + np.float32(shift)))
    assert rule.common == pytest.approx(shift, abs=0.3)
    assert rule.logits[0] < rule.common < rule.logits[1]
    assert rule.for_model(2).common == rule.common


def test_with_no_group_named_the_one_threshold_is_the_common_one():
    rule = fairness.Thresholds(np.array([0.75]), np.array([True]), common=-2.0)
    assert (rule.for_model(0).common, rule.for_model(1).common) == (0.75, -2.0)


@pytest.mark.slow
def test_a_group_lost_in_the_noise_is_reported_and_does_not_spoil_the_others():
    rows = scored_rows(3)
    rows.groups[:5] = 2
    rule = fitted(GroupThresholds(Limit(0.05, "parity", 1.0)), rows, 3, noise=10.0)
    assert rule.supported.tolist() == [True, True, False]
    assert gap(counted(rule, rows, 3)[:2]) < 0.06
    assert abs(rule.logits[2]) < 2


@pytest.mark.slow
def test_thresholds_hold_the_limit_on_average_under_heavy_noise():
    rows = scored_rows(7)
    rows = replace(rows, features=rows.features / 4)  # as after noisy training, few bins are filled
    rules = [fitted(GroupThresholds(Limit(0.03)), rows, noise=130.0, seed=i) for i in range(40)]
    assert np.mean([gap(counted(rule, rows)) for rule in rules]) < 0.04


@pytest.mark.slow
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
    assert gap(counted(rule, rows)) < 1e-3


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
    knots = np.arange(51.0)[None]
    remapping = stage.fit(Exact(rows, 2)) if stage.reads_rows else fitted(stage, rows, knots=knots)
    together = remapping.transform(one_column([3], [30, 999, np.nan])).features[:, 0]
    np.testing.assert_allclose(together, [middle, middle, top, np.nan])
    assert remapping.transform(one_column([], [30])).features[0, 0] == together[1]


def test_a_repair_keeps_a_column_of_ties():
    rows = one_column([1, 1, 1, 1, 1], [0, 1, 1, 1, 1])
    repaired = fitted(Repair(1.0), rows, knots=np.arange(51.0)[None]).transform(rows).features
    assert np.ravel(repaired).tolist() == [1, 1, 1, 1, 1, 0.5, 1, 1, 1, 1]


@pytest.mark.parametrize("noise", [0.0, 10.0])
def test_repair_closes_the_distance_between_groups_in_step_with_its_level(noise):
    rows = scored_rows(5)
    rows, knots = replace(rows, features=rows.features[:, None]), np.linspace(-7, 7, 129)[None]
    distances = []
    for level in 0.0, 0.5, 1.0:
        x = np.ravel(fitted(Repair(level), rows, noise=noise, knots=knots).transform(rows).features)
        distances.append(stats.wasserstein_distance(x[rows.groups == 0], x[rows.groups == 1]))
    np.testing.assert_allclose(distances, [1, 0.5, 0], atol=0.07)


def test_reweighing_gives_aif360s_weights():
    rows = scored_rows(6, 2000)
    rows = replace(rows, features=rows.features[:, None])
    theirs = AIF360Preprocessor(Reweighing(**SIDES)).fit(Exact(rows, 2))
    np.testing.assert_allclose(fitted(fairness.Reweigh(), rows).table, theirs.table, rtol=1e-5)
    assert np.ptp(theirs.table) > 0.3


def test_noisy_evidence_draws_for_each_histogram_and_guards_the_rows():
    requests = []

    def draw(request):
        requests.append(request)
        return 100, 3.0

    def counts(rows):
        evidence = NoisyEvidence(Exact(rows, 2), draw)
        with pytest.raises(InputError, match="vmap"):
            jax.vmap(lambda t: evidence.count(lambda r: (r.groups > t,), (2,)))(np.ones(3))
        with pytest.raises(InputError, match="reads_rows"):
            evidence.rows()
        return evidence.count(lambda r: (r.features.repeat(4, 1),), (3,), share=0.25)

    found, std = jax.jit(counts)(one_column([1, 1, 7], [2]))
    assert (found.tolist(), std) == ([[100, 102, 101]] * 4, 3.0)
    assert requests == [((4, 3), 4, 0.25)]


def test_exact_evidence_sees_only_the_counted_rows():
    rows, kept = one_column([1, 2], [3, 4, 5]), np.array([True, False, True, True, False])
    count = jax.jit(lambda r, k: Exact(r, 2, counted=k).count(lambda r: (r.groups,), (2,))[0])
    assert count(rows, kept).tolist() == [1, 2]
    seen = Exact(rows, 2, counted=kept).rows()
    assert (seen.features.tolist(), seen.groups.tolist()) == ([[1], [3], [4]], [0, 1, 1])


def test_a_count_cannot_let_one_row_move_anothers_cell():
    def counts(rows):
        return Exact(rows, 2).count(lambda r: (r.features > r.features.mean(),), (2,))[0]

    assert jax.jit(counts)(scored_rows(0, 50)).tolist() == [50, 0]


@pytest.mark.slow
@pytest.mark.parametrize("stage", [GroupThresholds, RejectOption])
def test_groups_that_are_alike_get_one_threshold(stage):
    rows, shared = scored_rows(0, rows=2000, groups=1), []
    for seed in range(40):
        alike = replace(rows, groups=np.random.default_rng(seed).integers(0, 5, 2000))
        rule = fitted(stage(Limit(0.05)), alike, groups=5, noise=10.0, seed=seed)
        shared.append((rule.logits == rule.common).all())
        assert not rule.supported.any()
    assert sum(shared) >= 38


def test_one_group_that_stands_out_of_many_is_found():
    rates = np.append(0.38, np.full(99, 0.3))[None]
    shares = jax.jit(Measured.own_shares)(Measured(rates, np.full((1, 100), 1000.0), 0 * rates))
    assert shares[0] > 0.9
    assert not shares[1:].any()
