"""With `person`, a person is the unit of every release, of the split and of the intervals."""

import numpy as np
import pandas as pd
import pytest

import fairpriv_jax
from fairpriv_jax import InputError, privacy
from fairpriv_jax.pipeline import release
from fairpriv_jax.pipeline.people import keep_rows
from fairpriv_jax.privacy.discrete import SecretStream
from fairpriv_jax.workflows import run, train


@pytest.fixture(scope="module")
def visits(people):
    """4,000 people, each with three equal rows."""
    first = people[:4000].assign(patient=lambda rows: 70_000_003 + 911 * rows.index)
    return pd.concat([first] * 3, ignore_index=True)


def test_a_repeating_identifier_stops_the_run_and_names_the_ways_on(visits, roles):
    with pytest.raises(InputError, match=r"--person patient.*--exclude patient"):
        fairpriv_jax.train(visits, **roles)


def test_the_split_keeps_a_persons_rows_together(visits, roles):
    started = run.start_run(fairpriv_jax.data.load(visits, person="patient", **roles), seed=0)
    assert not set(started.training.people) & set(started.test.people)
    assert 0.17 < len(started.test.rows) / len(visits) < 0.23


@pytest.mark.parametrize("seed", range(3))
def test_each_person_keeps_at_most_so_many_of_their_own_rows(seed):
    generator = np.random.default_rng(seed)
    owners = generator.zipf(1.5, 500) % 90
    rows = np.flatnonzero(generator.random(500) < 0.8)
    kept = keep_rows(SecretStream(privacy.secret_key(seed)), owners, rows, 4)
    assert set(kept.rows) <= set(rows)
    expected = np.minimum(np.bincount(owners[rows], minlength=90), 4)
    np.testing.assert_array_equal(np.bincount(owners[kept.rows], minlength=90), expected)
    assert sorted(kept.members[kept.members >= 0]) == list(range(len(kept.rows)))
    assert all(len(set(owners[kept.rows[own[own >= 0]]])) == 1 for own in kept.members)


def test_a_person_with_thousands_of_rows_counts_once(visits, roles):
    odd = {"income": 1e9, "age": 400, "job": "astronaut", "team": "zed", "approved": "YES"}
    frame = pd.concat([visits, pd.DataFrame([odd | {"patient": 5}] * 15_000)], ignore_index=True)
    table = fairpriv_jax.data.load(frame, person="patient", max_rows=2, **roles)
    plan = train.make_plan(train.TrainOptions())
    ready = release.prepare(privacy.secret_key(0), table, np.arange(len(frame)), plan)
    income, _, job = ready.layout.columns
    assert max(income.knots) < 1e6
    assert (job.categories, ready.layout.group_names) == (("clerk", "nurse", "pilot"), ("a", "b"))
    assert ready.layout.label_values == ("no", "yes")
    assert abs(ready.ledger.people - 4001) < 400
    assert (ready.rows, ready.job.descent.people, ready.job.counted.sum()) == (8002, 4001, 4000)


@pytest.mark.slow
def test_copies_of_a_row_do_not_narrow_the_intervals(visits, roles):
    def trained(test):
        return fairpriv_jax.train(visits, person="patient", test=test, seed=0, **roles)

    thrice, once = trained(visits), trained(visits[:4000])
    assert thrice.summary["person"] == thrice.model.statement.person == "patient"
    assert "for each person" in repr(thrice)
    assert "patient" not in [column.name for column in thrice.model.layout.columns]
    assert thrice.summary["beats_majority"]
    pd.testing.assert_frame_equal(thrice.gaps, once.gaps, atol=1e-4)
    rates = [own.groups.drop(columns="rows") for own in (thrice, once)]
    pd.testing.assert_frame_equal(*rates, atol=1e-4)
