import json
import shutil

import pytest
import yaml

import qatune
from tests.support.commands import TINY, invoke, qatune_json, spec_file, tiny
from tests.support.commands import qatune as run

ABSENT = ("ray", "optuna", "datasets")


@pytest.mark.slow
def test_train_predict_and_evaluate_without_ray_optuna_or_datasets(tmp_path, monkeypatch):
    spec = spec_file(tmp_path, TINY)
    result = qatune_json("train", spec, "--out", tmp_path / "model", without=ABSENT)
    assert result["state"] == "completed"
    assert result["examples_per_second"] > 0
    assert set(result["validation"]) == set(result["test"]) == {"em", "f1", "loss"}

    moved, answers, test = tmp_path / "moved", tmp_path / "answers.json", TINY["data"]["test"]
    shutil.move(tmp_path / "model", moved)
    monkeypatch.setenv("QATUNE_CACHE", str(tmp_path / "empty"))
    run("predict", moved, test, "--out", answers, without=ABSENT)
    scores = qatune_json("evaluate", test, answers, without=(*ABSENT, "torch"))
    assert (scores["f1"], scores["missing"]) == (pytest.approx(result["test"]["f1"]), 0)
    assert {path.suffix for path in moved.glob("[!.]*")} == {
        ".json",
        ".safetensors",
        ".yaml",
        ".md",
    }


def test_an_interrupted_training_goes_on_and_ends_the_same(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qatune.train(TINY, tmp_path / "cut", on_progress=interrupt)
    with pytest.raises(qatune.InputError, match="another, unfinished training"):
        qatune.train(TINY, tmp_path / "cut", ["train.lr=0.1"])
    with pytest.raises(qatune.InputError, match="another, unfinished training"):
        qatune.train(TINY, tmp_path / "cut", ["model.vector_match=true"])
    steps = []
    qatune.train(
        TINY, tmp_path / "cut", on_progress=lambda progress, *_: steps.append(progress.step)
    )
    qatune.train(TINY, tmp_path / "whole")
    cut, whole = (tmp_path / name / "weights.safetensors" for name in ("cut", "whole"))
    assert cut.read_bytes() == whole.read_bytes()
    assert steps[0] == 15


def test_the_exported_spec_trains_the_same_model(tmp_path):
    first = qatune.train(TINY, tmp_path / "a")
    assert qatune.train(tmp_path / "a/spec.yaml", tmp_path / "b").test == first.test
    assert yaml.safe_load((tmp_path / "a/spec.yaml").read_text())["model"]["hidden_size"] == 8


def test_a_folder_is_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(qatune.InputError, match="never overwritten"):
        qatune.train(TINY, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_search_spec_is_refused(tmp_path):
    with pytest.raises(qatune.SpecError, match=r"this spec searches model\.name"):
        qatune.train("demo", tmp_path / "model")


def test_a_divergence_exits_with_1_and_leaves_no_model(tmp_path):
    spec = spec_file(tmp_path, tiny(train={"lr": 1e30}))
    done = invoke("train", spec, "--out", tmp_path / "model", "--format", "json", status=1)
    assert json.loads(done.stdout)["state"] == "diverged"
    assert not (tmp_path / "model/model.json").exists()
