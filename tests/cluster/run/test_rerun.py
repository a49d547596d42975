"""`search --resume` continues the interrupted run, and applies or refuses every change."""

import json
import shutil
from pathlib import Path

import pytest

import qatune
from cluster.run.record import RunRecord
from tests.support.commands import tiny
from tests.support.unsupervised import trials_in_this_process

SPEC = tiny(
    data={"train": "synthetic:train:100", "test": None},
    train={"steps": 3, "lr": {"log": [1e-3, 1e-2]}},
    search={"trials": 2, "scheduler": "none", "sampler": "random"},
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with trials_in_this_process():
        return qatune.search(SPEC, tmp_path_factory.mktemp("finished") / "run").folder


@pytest.fixture(autouse=True)
def run(finished, tmp_path, monkeypatch, without_ray):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(finished, tmp_path / "runs/tiny")


def interrupted_copy(run, name, /, **spec):
    record = RunRecord.open(shutil.copytree(run, run.with_name(name)))
    record.info.finished = False
    record.info.spec |= spec
    record.save_info()
    shutil.rmtree(run.with_name(name) / "trials/0001")


def test_the_interrupted_run_is_continued(run):
    interrupted_copy(run, "tiny-3")
    interrupted_copy(run, "tiny-4", name="tiny 4")  # another spec's first run
    shutil.copytree(run, run.with_name("tiny-5"))
    resumed = qatune.search(SPEC, resume=True)
    assert (Path(resumed.folder).name, len(resumed.trials)) == ("tiny-3", 2)
    assert resumed.record.info.finished


def test_of_two_interrupted_runs_the_one_with_this_spec_is_continued(run):
    interrupted_copy(run, "tiny-2")
    interrupted_copy(run, "tiny-3", model={"name": "bidaf", "hidden_size": 4})
    assert Path(qatune.search(SPEC, resume=True).folder).name == "tiny-2"


@pytest.mark.parametrize("recorded", [True, False])
def test_changed_settings_are_applied(run, recorded):
    if not recorded:
        record = RunRecord.open(run)
        record.info.given = None
        record.save_info()
    changes = {"trials": 3, "seed": 5, "concurrency": 1, "keep_checkpoints": 1, "time": 600.0}
    overrides = {f"search.{key}": value for key, value in changes.items()} | {"retrain.steps": 7}
    resumed = qatune.search(SPEC, overrides=overrides, resume=True)
    assert len(resumed.trials) == 3
    assert changes.items() <= resumed.record.info.spec["search"].items()
    assert resumed.record.info.spec["retrain"] == {"steps": 7}
    again = qatune.search(SPEC, overrides=["search.trials=3"], resume=True)
    assert again.record.info.spec["search"]["time"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("search.trials=1", "has 2 already"),
        ("search.metric=em", "search.metric was f1, and is now em"),
        ("search.rung_metric=f1", "search.rung_metric was loss, and is now f1"),
        ("search.start_from=elsewhere", "search.start_from was not set"),
        ("search.first=[{train.lr: 0.005}]", "search.first was not set"),
        ("data.validation=0.3", "data.validation was 0.1"),
        ("model.hidden_size=4", "model.hidden_size was 8"),
    ],
)
def test_other_changes_are_refused(run, change, message):
    before = (run / "run.json").read_bytes()
    with pytest.raises((qatune.InputError, qatune.SpecError), match=message):
        qatune.search(SPEC, run, [change], resume=True)
    assert (run / "run.json").read_bytes() == before


def test_a_restarted_job_keeps_a_budget_that_resume_has_extended(run):
    qatune.resume(run, trials=3)
    resumed = qatune.search(SPEC, run, resume=True)
    assert len(resumed.trials) == resumed.record.info.spec["search"]["trials"] == 3


def test_another_runs_reader_is_not_imported(run, tmp_path):
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    for path in run.glob("run*.json"):
        stored = json.loads(path.read_text())
        stored["spec"]["model"]["name"] = "planted:Reader"
        path.write_text(json.dumps(stored))
    with pytest.raises(qatune.InputError, match="it has the reader planted:Reader"):
        qatune.search(SPEC, resume=True)
    assert not (tmp_path / "imported").exists()
