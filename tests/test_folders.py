import copy
import errno
import itertools
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import fairpriv_jax
from fairpriv_jax import InputError
from fairpriv_jax.files import replacing
from fairpriv_jax.folders import holding
from fairpriv_jax.workflows import cluster
from fairpriv_jax.workflows.result import Result
from fairpriv_jax.workflows.search.journal import Journal

HERE = Path(__file__).parent


@dataclass(frozen=True, repr=False)
class Stub(Result):
    FILES = ("release/model.json", "summary.json", "optional.csv")

    text: str
    names: tuple[str, ...] = FILES[:2]

    answers = settings = sections = None

    def findings(self):
        return []

    def report(self):
        return self.text

    def contents(self):
        return dict.fromkeys(self.names, self.text)


OLD, NEW = Stub(None, "old", Stub.FILES), Stub(None, "new")


def tree(folder):
    """Everything below, hidden or not. A folder has no text."""
    return {
        path.relative_to(folder).as_posix(): None if path.is_dir() else path.read_text()
        for path in folder.rglob("*")
    }


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def prepared(top, start):
    """A run's folder below `top`, as `start` describes it."""
    top.mkdir()
    folder = top / "runs/run"
    if start != "absent":
        folder.mkdir(parents=True)
        (folder / "mine.txt").write_text("mine")
    if start == "results":
        OLD.save(folder)
        (folder / "release/licence.txt").write_text("mine")
    return folder


def before_each_step(patch, action):
    def step(name, real):
        def watched(*args, **options):
            action(name)
            return real(*args, **options)

        return watched

    for name in "rename", "replace", "mkdir", "fsync", "unlink", "rmdir":
        patch.setattr(os, name, step(name, getattr(os, name)))


@pytest.mark.parametrize("start", ["absent", "other files", "results"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()])
def test_a_failure_at_any_step_leaves_the_folder_as_it_was(tmp_path, monkeypatch, start, error):
    for failing in itertools.count():
        top, steps = tmp_path / str(failing), itertools.count()
        folder = prepared(top, start)
        before = tree(top)

        def fail(name, steps=steps, failing=failing):
            if name in ("rename", "replace", "fsync") and next(steps) == failing:
                raise error

        with monkeypatch.context() as patch, suppress(type(error)):
            before_each_step(patch, fail)
            NEW.save(folder, overwrite=True)
            break
        assert tree(top) == before
    assert failing >= 4
    mine = {name: text for name, text in tree(folder).items() if text == "mine"}
    assert len(mine) == list(before.values()).count("mine")
    assert tree(folder) == {"release": None, "report.html": "new", **NEW.contents(), **mine}


@pytest.mark.parametrize(
    "start", ["absent", "other files", pytest.param("results", marks=pytest.mark.slow)]
)
def test_a_kill_at_any_step_mixes_nothing_and_the_next_run_mends_it(tmp_path, monkeypatch, start):
    """A copy of the disk at each step is what a kill would leave. Mending is killed as well."""
    numbers = itertools.count()

    def disks_during(top, work):
        copies, copying = [], []

        def keep(_):
            if not copying:
                copying.append(True)
                copies.append(shutil.copytree(top, tmp_path / str(next(numbers))))
                copying.clear()

        with monkeypatch.context() as patch:
            before_each_step(patch, keep)
            work(top / "runs/run")
        return copies

    def mend(folder):
        with holding(folder):
            pass

    top = tmp_path / "top"
    prepared(top, start).parent.mkdir(exist_ok=True)
    before = tree(top)
    killed = disks_during(top, lambda folder: NEW.save(folder, overwrite=True))
    wholes = [before, tree(top)]
    killed += [again for disk in killed[::3] for again in disks_during(disk, mend)]
    outcomes = set()
    for disk in killed:
        found = tree(disk / "runs/run")
        assert not {"old", "new"} <= {found.get(name) for name in ("report.html", *Stub.FILES)}
        assert set(tree(disk / "runs/run/release")) <= {"model.json", "licence.txt"}
        if start == "absent":
            assert len(found) in (0, 4)
        mend(disk / "runs/run")
        outcomes.add(wholes.index(tree(disk)))
    assert outcomes == {0, 1}


def test_replaced_results_keep_their_permissions(tmp_path):
    OLD.save(tmp_path)
    (tmp_path / "summary.json").chmod(0o640)
    (tmp_path / "release").chmod(0o750)
    NEW.save(tmp_path, overwrite=True)
    assert (mode(tmp_path / "summary.json"), mode(tmp_path / "release")) == (0o640, 0o750)


@pytest.mark.parametrize("start", ["absent", "results"])
def test_a_held_folder_is_refused_until_its_holder_is_killed(tmp_path, start):
    folder = prepared(tmp_path / "top", start)
    program = (
        "import sys; from fairpriv_jax.folders import holding\n"
        "with holding(sys.argv[1]) as folder:\n"
        "    print(flush=True); input()\n"
        "    folder.replace({'summary.json': 'held'}, owned=['summary.json'])\n"
        "    print(flush=True); input()"
    )
    (tmp_path / "link").symlink_to(folder)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", program, folder], **pipes) as holder:
        for go_on in b"", b"\n":
            holder.stdin.write(go_on)
            assert holder.stdout.readline()
            for name in folder, tmp_path / "link":
                with pytest.raises(InputError, match="Another run"):
                    NEW.save(name, overwrite=True)
                with pytest.raises(InputError, match="Another run"):
                    fairpriv_jax.search("adult", out=name, overwrite=True)
        holder.send_signal(signal.SIGKILL)
    assert NEW.save(folder, overwrite=True).read_text() == "new"
    assert not list(tmp_path.rglob(".*"))


def test_a_command_holds_its_folder_while_it_works(fairpriv, tmp_path, monkeypatch):
    seconds, answers = ["train t --out fairpriv-train --overwrite", "train t"], []

    def train(data, **options) -> Stub:
        while seconds:
            answers.append(fairpriv(seconds.pop(0)))
        return NEW

    monkeypatch.setattr(fairpriv_jax, "train", train)
    assert fairpriv("train t")[0] == 0
    assert [code for code, _, _ in answers] == [2, 0]
    assert "Another run is writing to fairpriv-train;" in answers[0][2]
    assert sorted(os.listdir(tmp_path)) == ["fairpriv-train", "fairpriv-train-2"]


@pytest.mark.parametrize("command", ["train", "search"])
def test_a_refused_command_leaves_nothing(fairpriv, tmp_path, command):
    (tmp_path / "file").write_text("mine")
    for out, cause in ("a/b/c", "neither"), (".", "neither"), ("file/a", "can be written"):
        assert cause in fairpriv(f"{command} nothing.csv --out {out}")[2]
        assert tree(tmp_path) == {"file": "mine"}


def test_a_follower_takes_the_leaders_folder_or_refusal_and_locks_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "is_leader", lambda: False)
    monkeypatch.setattr(cluster, "from_leader", lambda _: b"leaders")
    with cluster.held_by_leader(holding(tmp_path)) as folder:
        assert (str(folder), tree(tmp_path)) == ("leaders", {})
    monkeypatch.setattr(cluster, "from_leader", lambda _: b"")
    with pytest.raises(InputError, match="Process 0"), cluster.held_by_leader(holding(tmp_path)):
        pass


def test_a_searchs_first_batch_replaces_earlier_results(people, roles, tmp_path, monkeypatch):
    def one_batch(run, experiment, journal, stages, keep):
        keep(journal)
        raise KeyboardInterrupt

    monkeypatch.setattr("fairpriv_jax.workflows.search.command.run_search", one_batch)
    for name in "report.html", "trials.csv", "mine.txt":
        (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fairpriv_jax.search(people, out=tmp_path, overwrite=True, **roles)
    assert set(tree(tmp_path)) == {"search.json", "mine.txt"}
    assert not Journal.read(tmp_path).finished


@pytest.fixture
def scoring(tmp_path):
    """A model in `run`, and rows whose first line is blank."""
    (tmp_path / "run/release").mkdir(parents=True)
    shutil.copy(HERE / "model_v2.json", tmp_path / "run/release/model.json")
    (tmp_path / "rows.csv").write_text("\nhours,job,team\n40,y,a\n0,n,b\n")


@pytest.mark.parametrize("model", ["run", "run/release", "run/release/model.json", "inside"])
def test_predict_replaces_no_input_and_stays_out_of_the_release(fairpriv, scoring, tmp_path, model):
    for name, target in ("rows", "rows.csv"), ("model", "run/release/model.json"):
        Path(f"soft-{name}").symlink_to(target)
        Path(f"hard-{name}").hardlink_to(target)
    Path("inside").symlink_to("run/release")
    before = tree(tmp_path)
    inputs = "rows.csv new/../rows.csv soft-rows hard-rows soft-model hard-model inside/model.json"
    for cause, outs in {
        "would replace the input": inputs,
        "not private": "run/release/p.csv inside/new/p.csv",
    }.items():
        for out in outs.split():
            assert cause in fairpriv(f"predict {model} rows.csv --out {out} --overwrite")[2]
    assert "would replace the input" in fairpriv("schema rows.csv --out hard-rows --overwrite")[2]
    assert tree(tmp_path) == before


@pytest.mark.parametrize(
    ("earlier", "is_replaced"),
    [
        ("", True),
        ("prediction\nno\n", True),
        ("prediction,probability,reason_1\n", True),
        ("\nname\nAnn\n", False),
        ("prediction,name\nno,Ann\n", False),
    ],
)
def test_predict_replaces_only_predictions_unasked(fairpriv, scoring, earlier, is_replaced):
    Path("p.csv").write_text(earlier)
    fairpriv("predict run rows.csv --out p.csv")
    assert Path("p.csv").read_text() == ("prediction\nyes\nno\n" if is_replaced else earlier)


def test_an_output_is_written_through_its_link_and_is_never_more_readable(tmp_path, monkeypatch):
    (tmp_path / "real").touch()
    (tmp_path / "real").chmod(0o640)
    (tmp_path / "link").symlink_to("real")
    modes, real_open = [], os.open

    def watched(name, *args):
        descriptor = real_open(name, *args)
        modes.append(mode(Path(name)))
        return descriptor

    monkeypatch.setattr(os, "open", watched)
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
    assert (modes, mode(tmp_path / "real")) == ([0o600], 0o640)
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_text() == "new"


def damaged(value):
    """Every copy of a JSON value with one part missing or spoiled."""
    yield from (float("nan"), float("inf"), -1e300, 1e300, -(10**400), [[]], {"a": {}})
    if not isinstance(value, str):
        yield "text"
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for part in damaged(value[key]):
                changed = copy.copy(value)
                changed[key] = part
                yield changed
            fewer = copy.copy(value)
            del fewer[key]
            yield fewer


def test_any_damage_to_a_search_is_refused_in_one_line(tmp_path):
    whole, harmless = json.loads((HERE / "search_v1.json").read_text()), []
    texts = [*map(json.dumps, damaged(whole)), "", "[" * 10**5, '{"version": 1' + "0" * 5000 + "}"]
    texts.append(json.dumps(whole).replace("[4.1, 1.0, 1]", "[4.1, 0.5, 10000000000]"))
    for text in texts:
        (tmp_path / "search.json").write_text(text)
        try:
            harmless.append((Journal.read(tmp_path), fairpriv_jax.choose(tmp_path)))
        except InputError as error:
            assert "search.json" in str(error)
            assert "\n" not in str(error)
    # Each is what a shorter search would have written.
    assert [len(journal.trials) for journal, _ in harmless] == [1, 1]
    assert all(choice.lines for _, choice in harmless)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_damaged_search_is_not_overwritten(people, roles, tmp_path, overwrite):
    text = (HERE / "search_v1.json").read_text().replace("0.85", "NaN")
    (tmp_path / "search.json").write_text(text)
    with pytest.raises(InputError, match=r"damaged \(trials.0.row.accuracy"):
        fairpriv_jax.search(people, out=tmp_path, overwrite=overwrite, **roles)
    assert tree(tmp_path) == {"search.json": text}
