import json
import shutil
from statistics import fmean

import pytest

import qatune
from cluster.backends import preflight
from tests.support.paths import STORED
from trainables.training.trainer import Trainer

SHORT = {"retrain.steps": 45}
TINY = {"retrain.steps": 9}


class Witness(qatune.Observer):
    """Keeps the steps that each training reports, by its seed, and may interrupt at one."""

    def __init__(self, stop_at=None):
        self.steps, self.stop_at = {}, stop_at

    def progressed(self, trial):
        self.steps.setdefault(trial.config["train.seed"], []).append(trial.step)
        if trial.step == self.stop_at:
            raise KeyboardInterrupt


def steps_trained(run, *arguments, **options):
    witness = Witness()
    qatune.retrain(run, *arguments, **options, baseline=False, refit=False, observer=witness)
    return witness.steps


def fail_if(patch, condition):
    advance = Trainer.advance

    def failing(training, seconds):
        if condition(training.config.train):
            raise RuntimeError("a fault of the test's")
        advance(training, seconds)

    patch.setattr(Trainer, "advance", failing)


def change_trials(run, changes):
    """`changes` are settings for each trial, best first."""
    record = qatune.load_run(run).record
    leaders = record.info.ranked(record.trials)
    for trial, settings in zip(leaders, changes, strict=False):
        trial.config |= settings
        record.save_trial(trial)
    record.info.spec["retrain"] = {}
    record.save_info()
    return leaders


@pytest.fixture
def run(tmp_path, monkeypatch, unsupervised):
    """Trained in this process. tests/cluster/backends/test_faults.py retrains on Ray."""
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 1)
    return shutil.copytree(STORED / "format-1", tmp_path / "run")


def test_leaders_get_fresh_seeds_and_are_picked_by_mean_validation(run):
    record = qatune.load_run(run).record
    last = record.info.ranked(record.trials)[-1]
    record.info.spec["search"]["reference"] = {"train.lr": last.config["train.lr"]}
    for trial in record.trials:
        trial.listed = 0 if trial is last else None
        record.save_trial(trial)
    record.save_info()

    found = qatune.retrain(run, SHORT, top=2, seeds=2).details
    means = {c["trial"]: fmean(s["f1"] for s in c["by_seed"]) for c in found["candidates"]}
    leaders = [trial.number for trial in record.info.ranked(record.trials)[:2]]
    assert found["trial"] == max(leaders, key=means.get)
    assert found["seeds"] == [1, 2]
    assert found["test"]["f1"] == pytest.approx(fmean(each["f1"] for each in found["by_seed"]))
    assert found["interval"]["f1"][0] < found["test"]["f1"] < found["interval"]["f1"][1]
    assert [(each["against"], each["trial"]) for each in found["comparisons"]] == [
        ("runner-up", sum(leaders) - found["trial"]),
        ("reference", last.number),
    ]
    (baseline,) = found["baselines"]
    assert baseline.pop("seconds") > 0
    assert baseline | {"trial": last.number} == found["comparisons"][1]
    again = qatune.train(run / "best/spec.yaml", run / "again")
    assert again.test == pytest.approx(found["by_seed"][found["seed"] - 1])
    assert "the mean of 2 seeds" in (run / "best/README.md").read_text()
    assert (run / "best-1/model.json").exists()


def test_an_interrupted_retraining_goes_on(run):
    class Interrupter(qatune.Observer):
        def __init__(self):
            self.reports = []

        def progressed(self, trial):
            self.reports.append((trial.number, trial.step))
            if len(self.reports) == 5:
                raise KeyboardInterrupt

    before, watcher = (run / "best/result.json").read_bytes(), Interrupter()
    with pytest.raises(KeyboardInterrupt):
        qatune.retrain(run, SHORT, seeds=2, observer=watcher, baseline=False)
    assert (run / "best/result.json").read_bytes() == before
    assert qatune.status(run).state == "interrupted"
    (last,) = run.glob("retraining/trials/0000/checkpoints/*/state.safetensors")
    last.write_bytes(b"")  # so that the finished training has to be repeated
    qatune.retrain(run, SHORT, seeds=2, observer=watcher, baseline=False)
    assert watcher.reports[4:] == [(1, 15), (1, 15), (1, 45), (0, 5), (0, 15), (0, 45)]
    assert qatune.status(run).state == "finished"


def test_a_retraining_that_diverges_leaves_the_earlier_model(run):
    before = (run / "best/weights.safetensors").read_bytes()
    with pytest.raises(qatune.SearchFailed, match="not finite"):
        qatune.retrain(run, {"train.lr": 1e30})
    assert (run / "best/weights.safetensors").read_bytes() == before
    assert qatune.status(run).state == "failed"


def test_other_flags_reuse_what_is_trained_and_delete_nothing(run):
    shutil.rmtree(run / "best")
    first = qatune.retrain(run, TINY, seeds=1, baseline=False, refit=False).details
    assert steps_trained(run, TINY, seeds=2) == {2: [1, 3, 9]}
    assert steps_trained(run, {"retrain.steps": 18}, seeds=1) == {1: [2, 6, 18]}
    for other_data in ({"data.train": "synthetic:other:100"}, {"data.validation_limit": 20}):
        assert steps_trained(run, TINY | other_data, seeds=1) == {1: [1, 3, 9]}
    shutil.rmtree(run / "best")
    assert steps_trained(run, TINY, seeds=1) == {}
    assert json.loads((run / "best/result.json").read_text()) == first
    assert qatune.status(run).state == "finished"


def test_other_flags_reuse_what_the_first_release_trained(run, tmp_path):
    stored = STORED / "half-way-retraining"
    half = shutil.copytree(stored, tmp_path / "half")
    assert steps_trained(half, {"train.steps": 9, "data.validation_limit": 20}) == {0: [1, 3, 9]}
    assert steps_trained(half, seeds=1) == {}


def test_it_concludes_from_what_finished_and_retries_the_rest_next_time(run, monkeypatch):
    with monkeypatch.context() as patch:
        fail_if(patch, lambda train: train.seed < 4)  # enough in a row to halt a driver
        result = qatune.retrain(run, TINY, seeds=4, baseline=False)
    (candidate,) = result.details["candidates"]
    assert (result.details["seeds"], candidate["broken"]) == ([4], [])
    assert [each["seed"] for each in candidate["unfinished"]] == [1, 2, 3]
    (said,) = [line for line in result.sentences() if "did not finish on seed 2" in line]
    assert "a fault of the test's" in said
    assert "Traceback" in qatune.logs(run / "retraining", candidate["unfinished"][0]["training"])
    assert qatune.status(run).state == "finished"
    assert steps_trained(run, TINY, seeds=4).keys() == {1, 2, 3}


def test_a_failure_does_not_count_against_a_config(run, monkeypatch):
    good, _ = change_trials(run, [{}, {"train.lr": 1e-8}])[:2]
    fail_if(monkeypatch, lambda train: train.lr > 1e-8 and train.seed == 1)
    found = qatune.retrain(run, SHORT, top=2, seeds=2, baseline=False).details
    assert (found["trial"], found["seeds"]) == (good.number, [2])


def test_if_nothing_finishes_it_fails_with_the_cause(run, monkeypatch):
    fail_if(monkeypatch, lambda train: True)
    with pytest.raises(qatune.SearchFailed, match=r"a fault of the test's.*Retrain again"):
        qatune.retrain(run, TINY, seeds=2)
    assert "a fault of the test's" in qatune.status(run).message


def test_leaders_may_differ_in_length_and_go_on_under_other_rungs(run, capsys):
    lengths = [{"train.examples": 72, "train.epochs": None}, {"train.epochs": 0.4}]
    common = {"train.steps": None, "train.examples": None, "train.batch_size": 8}
    change_trials(run, [common | each for each in lengths])
    with pytest.raises(KeyboardInterrupt):
        qatune.retrain(run, seeds=1, observer=Witness(stop_at=3), baseline=False)
    qatune.retrain(run, top=2, baseline=False)
    record = qatune.load_run(run / "retraining").record
    longest = round(0.4 * record.info.data["train_questions"])
    assert [t.evaluations[-1].examples for t in record.trials] == [72, longest]
    assert {trial.state for trial in record.trials} == {"completed"}
    assert record.info.rungs[-1] == longest > 72
    assert qatune.logs(run / "retraining", 0).count("From step 0 ") == 1
    assert "step 9 of 9," in capsys.readouterr().err


def test_a_length_in_steps_needs_one_batch_size(run):
    change_trials(run, [{"train.batch_size": 8}, {"train.batch_size": 4}])
    with pytest.raises(qatune.InputError, match="batch sizes differ"):
        qatune.retrain(run, TINY, top=2)
