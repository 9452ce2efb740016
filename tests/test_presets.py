from dataclasses import replace

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fairpriv_jax import InputError, data, fairness, pipeline, privacy
from fairpriv_jax.pipeline import PRESETS
from fairpriv_jax.pipeline.pfairdp import min_max_scaled


@pytest.mark.slow
def test_the_regressions_match_scikit_learn_and_each_stage_does_its_job(people, roles):
    table = data.load(people, **roles)
    parts = table.rows[:6000], table.rows[6000:9000], table.rows[9000:]
    training, validation, test = min_max_scaled(table.layout, *parts, one_hot=True)
    plain = replace(PRESETS["FairLR"], repair_level=0.0, learning_rate=0.03, epochs=30)
    models = [plain, replace(plain, repair_level=1.0), replace(plain, reject_option=(-0.01, 0.01))]
    counts = pipeline.evaluate_paper_models(
        jax.random.key(0), models, training, test, validation=validation
    )
    oracle = LogisticRegression(C=1e4).fit(training.features, training.labels)
    assert fairness.accuracy(counts)[0] == pytest.approx(
        oracle.score(test.features, test.labels), abs=0.015
    )
    unfair, repaired, banded = fairness.gap(counts)
    assert banded < 0.06
    assert repaired < unfair - 0.03
    with pytest.raises(InputError, match="validation"):
        pipeline.evaluate_paper_models(jax.random.key(0), [PRESETS["F-NN"]], training, test)


@pytest.mark.parametrize(
    ("name", "rows", "epsilon"), [("DP-NN", 24_129, 0.1), ("PFLR", 39_073, 1), ("PFLR*", 26_049, 1)]
)
def test_the_presets_noise_gives_about_the_papers_epsilon(name, rows, epsilon):
    assert privacy.account([PRESETS[name].mechanism(rows)], delta=1e-5) == pytest.approx(
        epsilon, rel=0.05
    )


def test_coded_categories_count_as_amounts(people, roles):
    table = data.load(people.assign(age=(people.age // 20).astype("category")), **roles)
    (rows,) = min_max_scaled(table.layout, table.rows)
    assert rows.features.shape[1] == 2
    np.testing.assert_allclose(rows.features[:, 1], people.age // 20 / 3, rtol=1e-6)


def test_noise_needs_a_clip_norm():
    with pytest.raises(InputError, match="max_grad_norm"):
        replace(PRESETS["S-NN"], noise_multiplier=1.0)
