"""A project goes on working after its folder is moved."""

import json
import shutil

import pytest

import qatune
from qa_models.data.examples import synthetic
from qa_models.data.files import base_models
from qa_models.data.schema import layouts
from tests.support.commands import spec_file
from tests.support.paths import STORED
from tests.support.unsupervised import trials_in_this_process

SEARCH = {"trials": 2, "scheduler": "none", "sampler": "random"}
TRAIN = {"steps": 2, "batch_size": 4, "lr": {"log": [1e-4, 1e-3]}}


@pytest.fixture(scope="module", params=["init_from", "encoder"])
def moved(request, tmp_path_factory):
    """A searched and retrained project, whose first folder is gone."""
    old = tmp_path_factory.mktemp("old") / "project"
    (old / "data").mkdir(parents=True)
    for name in ("train", "test"):
        rows = map(layouts.to_row, synthetic.read(f"synthetic:own{name}:40"))
        (old / f"data/{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (old / "vectors.txt").write_text("the 0.5 0.25\n")
    data = {"train": "data/train.jsonl", "test": "data/test.jsonl", "vectors": "vectors.txt"}
    spec = {"data": data | {"validation": 0.2}, "train": TRAIN, "search": SEARCH}
    if request.param == "init_from":
        shutil.copytree(STORED / "format-1/best", old / "models/start")
        spec["train"] = TRAIN | {"init_from": "models/start"}
    else:
        shutil.copytree(request.getfixturevalue("encoder"), old / "models/start")
        spec["model"] = {"name": "pretrained", "encoder": "./models/start"}
    with trials_in_this_process():
        qatune.search(spec_file(old, spec), old / "runs/first")
        qatune.retrain(old / "runs/first", baseline=False)
    return old.rename(tmp_path_factory.mktemp("new") / "renamed")


@pytest.fixture
def project(moved, tmp_path, without_ray):
    base_models.forget_copies()
    return shutil.copytree(moved, tmp_path / "deeper/project")


@pytest.mark.slow
def test_it_is_resumed_and_retrained(project):
    run = project / "runs/first"
    trainings = sorted((run / "retraining").rglob("state.safetensors"))
    assert qatune.retrain(run, baseline=False).test
    assert sorted((run / "retraining").rglob("state.safetensors")) == trainings
    assert [trial.state for trial in qatune.resume(run, trials=3).trials] == ["completed"] * 3
    again = qatune.search(project / "spec.yaml", run, ["search.trials=4"], resume=True)
    assert [trial.state for trial in again.trials] == ["completed"] * 4


def test_it_is_built_on(project, tmp_path):
    first = project / "runs/first"
    second = qatune.search(first / "next.yaml", project / "runs/second", ["search.trials=1"])
    assert [trial.origin is not None for trial in second.record.trials] == [True, True, False]
    assert second.record.info.spec["data"]["train"] == str(project / "data/train.jsonl")
    assert qatune.check(first / "best/spec.yaml").spec.starts() == [str(project / "models/start")]
    more = {"train.init_from": str(first / "best"), "train.lr": 1e-4}
    assert qatune.train(project / "spec.yaml", tmp_path / "model", more).progress.step == 2


def test_learning_from_a_run_survives_a_move(project, tmp_path):
    spec = project / "spec.yaml"
    spec.write_text(spec.read_text().replace("sampler: random", "learn_from: runs/first"))
    qatune.search(spec, project / "runs/second", ["search.trials=1"])
    project = project.rename(tmp_path / "again")
    second = project / "runs/second"
    assert qatune.search(project / "spec.yaml", second, ["search.trials=1"], resume=True).winner
    learnt = qatune.check(second / "next.yaml").spec.search.learn_from
    assert learnt == [str(project / "runs/first")]


def test_an_interrupted_training_goes_on(project, tmp_path):
    def interrupt(progress, history, steps):
        raise KeyboardInterrupt

    one = ["train.lr=1e-4", "train.steps=9"]
    with pytest.raises(KeyboardInterrupt):
        qatune.train(project / "spec.yaml", project / "model", one, interrupt)
    assert (project / "model/checkpoints").is_dir()
    project = project.rename(tmp_path / "again")
    assert qatune.train(project / "spec.yaml", project / "model", one).progress.step == 9


@pytest.mark.parametrize("file", ["data/train.jsonl", "models/start/added.json"])
def test_only_the_same_content_stands_in(project, file):
    with (project / file).open("a") as stream:
        stream.write("\n")
    with pytest.raises(
        (qatune.InputError, qatune.SpecError), match=r"old\d*/project.*(no such|is gone)"
    ):
        qatune.resume(project / "runs/first", trials=3)


def test_a_run_that_recorded_no_content_gets_no_other_file(project):
    for path in (project / "runs/first").glob("run*.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"fingerprints": {}}))
    with pytest.raises((qatune.InputError, qatune.SpecError), match="no such"):
        qatune.resume(project / "runs/first", trials=3)
