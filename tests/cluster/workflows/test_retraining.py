import shutil
from pathlib import Path
from statistics import fmean

import pytest

import qatune
from cluster.backends import preflight

SHORT = {"retrain.steps": 45}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Trained in this process. tests/cluster/backends/test_faults.py retrains on Ray."""
    monkeypatch.setattr(preflight, "local_slots", lambda spec: 1)
    return shutil.copytree(Path(__file__).parents[2] / "stored/format-1", tmp_path / "run")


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
        qatune.retrain(run, SHORT, seeds=2, observer=watcher)
    assert (run / "best/result.json").read_bytes() == before
    assert qatune.status(run).state == "interrupted"
    (last,) = run.glob("retraining/trials/0000/checkpoints/*/state.safetensors")
    last.write_bytes(b"")  # so that the finished training has to be repeated
    qatune.retrain(run, SHORT, seeds=2, observer=watcher)
    assert watcher.reports[4:] == [(1, 15), (0, 45), (1, 15), (1, 45)]
    assert not (run / "retraining").exists()


def test_a_retraining_that_diverges_leaves_the_earlier_model(run):
    before = (run / "best/weights.safetensors").read_bytes()
    with pytest.raises(qatune.SearchFailed, match="not finite"):
        qatune.retrain(run, {"train.lr": 1e30})
    assert (run / "best/weights.safetensors").read_bytes() == before
