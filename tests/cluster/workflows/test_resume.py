"""Damage to a run, and changes to it. The tests of faults while training share one real Ray."""

import json
import os
import shutil
import subprocess

import pytest

import qatune
from cluster.ray_runtime.local_ray import local_ray
from qa_models.data.examples import synthetic
from qa_models.data.schema import layouts
from qa_models.dataset import checksums
from tests.support.commands import spec_file, tiny
from tests.support.consistency import assert_complete, assert_nothing_lost
from tests.support.unsupervised import trials_in_this_process

SPEC = tiny(train={"lr": {"log": [1e-3, 1e-1]}}, search={"trials": 9, "keep_checkpoints": 2})


def write_questions(path, count):
    rows = map(layouts.to_row, synthetic.read(f"synthetic:mine:{count}"))
    path.write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    write_questions(folder / "train.jsonl", 300)
    spec = spec_file(folder, SPEC | {"data": SPEC["data"] | {"train": "train.jsonl"}})
    with trials_in_this_process():
        return qatune.search(spec, folder / "run")


@pytest.fixture(scope="module")
def running_ray():
    """A search uses the Ray that its caller has started."""
    with local_ray():
        yield


@pytest.fixture
def spec(original):
    return original.folder.parent / "spec.yaml"


@pytest.fixture
def run(original, tmp_path):
    """The run, moved elsewhere."""
    return shutil.copytree(original.folder, tmp_path / "moved")


def truncate(path):
    path.write_bytes(path.read_bytes()[:40])


@pytest.mark.slow
def test_a_moved_run_with_truncated_files_is_extended(original, run, running_ray):
    truncate(run / "run.json")
    for path in [*run.glob("trials/*/trial.json"), *run.rglob("state.safetensors")]:
        truncate(path)
    assert qatune.load_run(run).rows() == original.rows()
    assert len(qatune.load_run(run).record.notes) == 10
    after = qatune.resume(run, trials=18)
    assert_nothing_lost(original, qatune.load_run(run))
    assert_complete(after, 18)

    kept = {int(path.parts[-4]) for path in run.glob("trials/*/checkpoints/*/manifest.json")}
    levels = [[t.number for t in after.trials if len(t.evaluations) == n] for n in (1, 2, 3)]
    assert len(kept) <= 2 * 3
    assert levels[2][0] in kept
    assert kept <= {number for level in levels for number in level[:2]}


def test_a_trial_with_no_whole_copy_is_named(run):
    for path in run.glob("trials/0003/trial*.json"):
        truncate(path)
    with pytest.raises(qatune.InputError, match=r"0003/trial.json: is damaged.*Remove the trial"):
        qatune.load_run(run)


def test_changed_data_is_refused_and_moved_data_is_not(original, run, tmp_path, without_ray):
    write_questions(tmp_path / "train.jsonl", 200)
    moved = [f"data.train={tmp_path}/train.jsonl"]
    with pytest.raises(qatune.InputError, match=r"it was 2\d\d questions.*now 1\d\d questions"):
        qatune.resume(run, trials=10, overrides=moved)
    write_questions(tmp_path / "train.jsonl", 300)
    qatune.resume(run, overrides=moved)
    assert qatune.load_run(run).record.info.spec["data"]["train"] == f"{tmp_path}/train.jsonl"


def test_a_changed_space_is_refused_with_the_difference(run, spec, without_ray):
    message = r"train.lr was \{'log': \[0.001, 0.1\]\}, and is now 0.5"
    with pytest.raises(qatune.InputError, match=message):
        qatune.search(spec, run, ["train.lr=0.5"], resume=True)
    with pytest.raises(qatune.InputError, match=message):
        qatune.resume(run, overrides=["train.lr=0.5"])
    stored = json.loads((run / "run.json").read_text())
    stored["spec"]["train"]["lr"] = 0.5
    (run / "run.json").write_text(json.dumps(stored))
    with pytest.raises(qatune.InputError, match=message):
        qatune.resume(run)


def test_a_second_driver_is_refused(run, without_ray):
    class Intruder(qatune.Observer):
        def started(self, record, budget):
            with pytest.raises(qatune.InputError, match="another qatune") as self.refusal:
                qatune.resume(run)

    intruder = Intruder()
    assert_complete(qatune.resume(run, trials=10, observer=intruder), 10)
    assert f"process {os.getpid()}" in str(intruder.refusal.value)


@pytest.mark.parametrize("low", [1e-4, 1e-2], ids=["wider", "narrower"])
def test_a_new_search_starts_from_the_trials_in_its_space(
    original, spec, tmp_path, low, without_ray
):
    changes = {"search.start_from": original.folder, "search.trials": 2}
    found = qatune.search(spec, tmp_path / "new", changes | {"train.lr": {"log": [low, 0.1]}})
    inside = {t.config["train.lr"]: t for t in original.trials if t.config["train.lr"] >= low}
    taken = {t.config["train.lr"]: t for t in found.trials if t.origin}
    assert taken.keys() == inside.keys()
    assert all(taken[lr].evaluations[0] == inside[lr].evaluations[0] for lr in inside)
    assert_complete(found, len(inside) + 2)


def test_the_reference_stays_the_reference(run, spec, tmp_path, without_ray):
    record, reference = qatune.load_run(run).record, {"train.batch_size": 8}
    record.info.spec["search"]["reference"], record.trials[3].listed = reference, 0
    record.save_info()
    record.save_trial(record.trials[3])
    changes = {"search.start_from": run, "search.trials": 1, "search.reference": reference}
    found = qatune.search(spec, tmp_path / "new", changes)
    assert [(t.origin, t.state) for t in found.trials if t.listed == 0] == [
        (f"{run}#3", "completed")
    ]


def test_with_other_rungs_the_best_earlier_configs_are_tried_first(
    original, spec, tmp_path, without_ray
):
    changes = {"search.start_from": original.folder, "search.trials": 1, "train.steps": 18}
    (trial,) = qatune.search(spec, tmp_path / "new", changes).trials
    assert (trial.origin, trial.config["train.lr"]) == (None, original.winner.config["train.lr"])


@pytest.mark.slow
def test_a_fault_in_every_trial_stops_the_search_and_a_resume_retries(
    original, spec, tmp_path, running_ray
):
    class Damage(qatune.Observer):
        def planned(self, plan):
            self.file = plan.data.folder / "validation.jsonl"
            self.content = self.file.read_bytes()
            self.file.write_text("{")
            checksums.write_manifest(
                plan.data.folder
            )  # or the cache would notice before a trial does

    damage = Damage()
    try:
        with pytest.raises(qatune.SearchFailed, match=r"Trial \d failed: JSONDecodeError"):
            qatune.search(spec, tmp_path / "run", observer=damage)
    finally:
        damage.file.write_bytes(damage.content)
    failed = [
        trial for trial in qatune.load_run(tmp_path / "run").trials if trial.state == "failed"
    ]
    assert len(failed) == 9
    assert "Traceback" in qatune.logs(tmp_path / "run", failed[0].number)
    assert qatune.status(tmp_path / "run").state == "failed"
    with trials_in_this_process():
        assert_complete(qatune.resume(tmp_path / "run"), 9)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk]).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_too_small_a_disk_is_refused(spec, small_disk):
    with pytest.raises(qatune.InputError, match=r"8.0 MB free, and checkpoints may take"):
        qatune.search(spec, small_disk / "run", ["model.hidden_size=64"])


@pytest.mark.parametrize("left", [0, 100_000], ids=["for the driver", "for checkpoints"])
@pytest.mark.slow
def test_a_full_disk_loses_nothing(spec, small_disk, left, running_ray):
    class Filler(qatune.Observer):
        def changed(self, trial):
            if trial.number == 4 and not (small_disk / "filler").exists():
                self.before = qatune.load_run(small_disk / "run")
                (small_disk / "filler").touch()
            if trial.number >= 4:
                with (small_disk / "filler").open("ab", buffering=0) as filler:
                    filler.write(bytes(max(0, shutil.disk_usage(small_disk).free - left)))

    filler = Filler()
    with pytest.raises(qatune.SearchFailed, match="No space left"):
        qatune.search(spec, small_disk / "run", observer=filler)
    (small_disk / "filler").unlink()
    with trials_in_this_process():
        assert_complete(qatune.resume(small_disk / "run"), 9)
    assert_nothing_lost(filler.before, qatune.load_run(small_disk / "run"))
