"""A run and a model as commit 7a8624b, the first release, stored them. Never regenerate them."""

import json
import shutil

import pytest

import qatune
from cluster.run.resume.overrides import apply_overrides
from tests.support.paths import STORED

STORED_RUN = STORED / "format-1"


def test_the_run_opens_whole():
    run = qatune.load_run(STORED_RUN)
    assert run.record.notes == []
    for trial in run.trials:
        stored = json.loads((STORED_RUN / f"trials/{trial.number:04d}/trial.json").read_text())
        assert trial.model_dump(exclude_unset=True) == stored
        assert run.history(trial)[-1].step <= trial.step
    assert [trial.state for trial in run.trials] == ["completed", "stopped", "stopped"]


@pytest.mark.slow
def test_its_checkpoints_go_on(tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    qatune.resume(run, overrides=["search.scheduler=none"])
    assert {trial.state for trial in qatune.load_run(run).trials} == {"completed"}
    assert all(qatune.logs(run, number).count("From step 0 ") == 1 for number in range(3))


def test_a_plain_resume_finds_it_finished(tmp_path):
    record = qatune.load_run(shutil.copytree(STORED_RUN, tmp_path / "run")).record
    apply_overrides(record, None, None, ())
    assert record.info.finished


def test_a_setting_newer_than_the_run_cannot_change_in_it(tmp_path):
    run = shutil.copytree(STORED_RUN, tmp_path / "run")
    with pytest.raises(qatune.InputError, match="narrow_flow was False, and is now True"):
        qatune.resume(run, overrides=["model.narrow_flow=true"])


def test_the_model_scores_what_it_scored():
    recorded = json.loads((STORED_RUN / "best/result.json").read_text())["test"]
    answers = qatune.predict(STORED_RUN / "best", "synthetic:test:60")
    assert qatune.evaluate("synthetic:test:60", answers).f1 == pytest.approx(recorded["f1"])
    assert recorded["f1"] > 50


def test_the_pretrained_model_scores_what_it_scored():
    model = STORED_RUN.with_name("pretrained")
    recorded = json.loads((model / "result.json").read_text())["test"]
    answers = qatune.predict(model, "synthetic:test:30")
    assert qatune.evaluate("synthetic:test:30", answers).f1 == pytest.approx(recorded["f1"])
    assert recorded["f1"] > 10


@pytest.mark.parametrize(
    ("export", "model", "count"),
    [("export-words", "format-1/best", 60), ("export-pretrained", "pretrained", 30)],
)
def test_an_export_scores_what_its_model_scored(export, model, count):
    recorded = json.loads((STORED_RUN.parent / model / "result.json").read_text())["test"]
    scores = qatune.evaluate(
        f"synthetic:test:{count}", qatune.load_model(STORED_RUN.parent / export)
    )
    assert scores.f1 == pytest.approx(recorded["f1"])
