import errno
import json
from functools import partial

import jax
import moocore
import numpy as np
import pandas as pd
import pytest
from dp_accounting import get_epsilon_gaussian, get_sigma_gaussian

import fairpriv_jax
from fairpriv_jax import InputError, privacy, sweeps
from fairpriv_jax.pipeline import release
from fairpriv_jax.pipeline.fit import run_trial
from fairpriv_jax.workflows.options import TrainOptions
from fairpriv_jax.workflows.search.journal import Journal
from fairpriv_jax.workflows.train import make_plan


@pytest.fixture(scope="module")
def search(people, roles, tmp_path_factory):
    """A small search, without a schema, over two stages."""
    config = tmp_path_factory.mktemp("config") / "search.toml"
    config.write_text(
        'metric = "opportunity"\n[reference]\ngap = 0.2\n[domain]\nepochs = 8\n'
        'target_epsilon = { min = 0.05, max = 1 }\nstage = ["thresholds", "group-blind"]\n'
    )
    return partial(fairpriv_jax.search, data=people, trials=24, config=config, **roles)


@pytest.fixture(scope="module")
def folder(search, tmp_path_factory):
    out = tmp_path_factory.mktemp("search")
    search(seed=4, out=out)
    return out


def stopping_at(count):
    def progress(done, total):
        if done >= count:
            raise KeyboardInterrupt

    return lambda name: progress


@pytest.mark.slow
def test_the_config_sets_the_domain_and_the_metric(folder):
    trials = pd.read_csv(folder / "trials.csv")
    assert set(trials.stage) == {"thresholds", "group-blind"}
    assert set(trials.epochs) == {8}
    assert trials.epsilon.between(0.99 * trials.target_epsilon, trials.target_epsilon).all()
    assert 0.1 < trials.max_gap.max() <= 0.2
    page = (folder / "report.html").read_text(encoding="utf-8")
    for part in "true-positive rate", "mesh3d", "Hypervolume is", "together would cost":
        assert part in page


@pytest.mark.slow
def test_a_stopped_search_resumes_to_the_same_trials(search, folder, tmp_path, people, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        search(seed=4, out=tmp_path, progress=stopping_at(16))
    assert len(Journal.read(tmp_path).trials) == 16
    kept = (tmp_path / "search.json").read_text()

    for change, cause in ({"trials": 40}, "trials"), ({"data": people.assign(age=1)}, "data"):
        with pytest.raises(InputError, match=f"whose {cause} differed"):
            search(seed=4, out=tmp_path, **change)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(errno.ENOSPC, "full")))
        search(seed=4, out=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [kept]

    (tmp_path / "report.html").write_text("another command's")
    with pytest.raises(InputError, match=r"report\.html already exists"):
        search(seed=4, out=tmp_path)
    (tmp_path / "report.html").unlink()
    assert "stopped at 16 of 24" in repr(fairpriv_jax.choose(tmp_path))

    front = search(seed=4, out=tmp_path)
    assert (tmp_path / "trials.csv").read_text() == (folder / "trials.csv").read_text()
    with pytest.raises(InputError, match="--overwrite"):
        search(seed=4, out=tmp_path)

    chosen = front.trials[front.trials.on_front]
    points = np.column_stack([-chosen.test_accuracy, chosen.test_gap, chosen.epsilon])
    expected = moocore.hypervolume(points, ref=[-front.journal.baselines[1], 0.2, 1])
    assert front.test_hypervolume == pytest.approx(expected)
    assert front.hypervolume_curve().iloc[-1] == front.hypervolume > 0


@pytest.mark.slow
def test_an_unseeded_search_resumes_on_its_own_split_with_fresh_noise(search, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        search(trials=16, strategy="random", out=tmp_path, progress=stopping_at(8))
    kept, results = (tmp_path / "search.json").read_text(), []
    for _ in range(2):
        (tmp_path / "search.json").write_text(kept)
        results.append(search(trials=16, strategy="random", out=tmp_path, overwrite=True).journal)
    first, second = (journal.frame() for journal in results)
    assert results[0].baselines == results[1].baselines == json.loads(kept)["baselines"]
    assert first[:8].accuracy.equals(second[:8].accuracy)
    assert first.pace.equals(second.pace)
    assert not first[8:].accuracy.equals(second[8:].accuracy)


@pytest.mark.slow
def test_train_releases_a_trial_and_says_what_choosing_cost(folder, people, roles):
    trial = fairpriv_jax.choose(folder, epsilon=0.8, max_gap=0.1).trial
    training = fairpriv_jax.train(people, from_search=folder, epsilon=0.8, max_gap=0.1, **roles)
    assert training.summary["epsilon"] is training.model.statement.epsilon is None
    assert training.summary["training_epsilon"] == pytest.approx(trial.epsilon, rel=0.01)
    assert training.summary["settings"]["pace"] == trial.pace
    assert training.summary["metric"] == "opportunity"
    assert training.summary["majority_accuracy"] == pytest.approx(Journal.read(folder).baselines[1])
    assert not training.summary["seeded"]
    (entry,) = [e for e in training.model.statement.stages if e.stage == "Choosing among runs"]
    assert entry.status == "not covered"
    assert f"trial {trial.trial} " in entry.detail

    journal = Journal.read(folder)
    total, delta = journal.total_cost()
    assert f"ε {np.ceil(total * 100) / 100:g}" in entry.detail
    epsilons = journal.frame().epsilon
    precision = sum(get_sigma_gaussian(0.98 * epsilon, 7.5e-6) ** -2 for epsilon in epsilons)
    gaussian = get_epsilon_gaussian(precision**-0.5, 1e-5)
    assert total == pytest.approx(gaussian + 0.02 * epsilons.sum(), rel=0.05)
    assert delta == pytest.approx(1e-5 + 24 * 2.5e-6)

    for options, cause in [
        ({"epsilon": 0.02}, "NONE"),
        ({"trial": 24}, "0 to 23"),
        ({"repair": 1}, "its own"),
    ]:
        with pytest.raises(InputError, match=cause):
            fairpriv_jax.train(people, from_search=folder, **roles, **options)
    with pytest.raises(InputError, match="other data"):
        fairpriv_jax.train(people[1:], from_search=folder, **roles)


@pytest.mark.slow
def test_the_default_domain_runs_each_of_its_stages(people, roles):
    table = people.assign(side=people.team)  # so that a group-blind model can be accurate
    trials = fairpriv_jax.search(table, trials=8, strategy="random", seed=1, **roles).trials
    assert set(trials.stage) == {"thresholds", "repair", "group-blind"}
    assert (trials.epsilon <= trials.target_epsilon).all()
    best = trials.loc[trials.groupby("stage").epsilon.idxmax()]
    assert (best.test_accuracy > 0.65).all()
    assert (best.test_gap < best.max_gap + 0.06).all()


@pytest.mark.slow
def test_whole_trials_under_vmap_decide_as_each_does_alone(people, roles):
    table, rows = fairpriv_jax.data.load(people, **roles), np.arange(4000)
    keys, runs = jax.random.split(jax.random.key(0), 2), []
    plans = [
        make_plan(TrainOptions(epsilon=epsilon, repair=repair, epochs=epochs))
        for epsilon, repair, epochs in ((1.0, 0.3, 3), (4.0, 0.9, 6))
    ]
    room = release.find_room(keys[0], table, rows, plans[0])
    for key, plan in zip(keys, plans, strict=True):
        ready = release.prepare(key, table, rows, plan, room)
        runs.append((ready.job, [release.as_dataset(table, rows, ready.layout, room.columns)]))
    (together,) = jax.jit(jax.vmap(run_trial))(keys, sweeps.stack(runs))
    alone = np.array([jax.jit(run_trial)(*pair)[0] for pair in zip(keys, runs, strict=True)])
    assert (together != alone).mean() < 0.002
    assert ((alone[:, :4000] == table.rows.labels[:4000]).mean(1) > 0.68).all()
    assert (alone[0] != alone[1]).mean() > 0.01


@pytest.mark.slow
def test_the_papers_preset_keeps_to_its_domain_and_is_not_released(people, roles, tmp_path):
    table = people[:2000]
    front = fairpriv_jax.search(table, preset="paper", trials=20, seed=0, out=tmp_path, **roles)
    trials = front.trials
    for name, ends in {
        "noise_multiplier": (1, 5),
        "epochs": (30, 128),
        "batch_size": (16, 64),
    }.items():
        assert trials[name].between(*ends).all()
    last = trials.iloc[-1]
    assert last.steps == round(last.epochs / last.sample_rate)
    assert last.epsilon == privacy.get_epsilon(
        **last[["noise_multiplier", "sample_rate", "steps"]], delta=1e-5
    )
    assert trials.test_accuracy.max() > front.journal.baselines[1] + 0.15
    assert "NOT private" in repr(front)
    with pytest.raises(InputError, match="not private"):
        fairpriv_jax.train(table, from_search=tmp_path, **roles)

    grid = fairpriv_jax.search(
        table, preset="paper", strategy="grid", trials=8, seed=0, **roles
    ).trials
    np.testing.assert_allclose(grid[["batch_size", "learning_rate"]], [[32, 0.01]] * 8)
    assert set(grid.noise_multiplier.round(2)) <= {1, 2.33, 3.67, 5}


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_and_a_constant_classifier_is_never_chosen(request, tmp_path, version):
    text, current = (request.path.with_name(f"search_v{v}.json").read_text() for v in (version, 2))
    (tmp_path / "search.json").write_text(text)
    assert json.loads(Journal.read(tmp_path).to_json()) == json.loads(current)
    assert fairpriv_jax.choose(tmp_path).trial.trial == 0
    strict = fairpriv_jax.choose(tmp_path, max_gap=0.01)
    assert strict.trial is None
    assert strict.nearest.trial.tolist() == [0]
    for broken, cause in (
        (text[:99], "damaged"),
        (current.replace('"version": 2', '"version": 3'), "upgrade"),
    ):
        (tmp_path / "search.json").write_text(broken)
        with pytest.raises(InputError, match=cause):
            fairpriv_jax.choose(tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[domain]\npase = 1", "'pase'; use"),
        ("[domain]\npace = { min = 2, max = 1 }", "min must be below"),
        ("[domain]\npace = { low = 1 }", "one value, a list"),
        ("[domain]\nintervals = 2.5", "whole number"),
        ("[domain]\nstage = ['luck']", "among"),
        ("[reference]\ngap = nan", "reference gap"),
        ("domain = 3", "table"),
        ("metric = 'luck'", "metric must be"),
        ("metric = ''", "metric must be"),
        ("metric = ", "not valid"),
    ],
)
def test_a_bad_config_is_named(search, tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        search(config=tmp_path / "c.toml")
