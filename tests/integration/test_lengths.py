"""A real search over the number of epochs, and all that is done with its run afterwards."""

import pytest

import qatune
from cluster.run.record import RunRecord
from tests.support.commands import tiny

SPEC = tiny(
    train={"steps": None, "epochs": {"choice": [0.3, 0.9]}, "lr": {"choice": [0.01, 0.02]}},
    search={"scheduler": "none", "concurrency": 1, "first": [{"train.epochs": 0.3}]},
)


@pytest.mark.slow
def test_each_trial_is_trained_for_its_own_epochs(tmp_path, without_ray):
    run = qatune.search(SPEC, tmp_path / "run")
    questions, rungs = run.record.info.data["train_questions"], run.record.info.rungs
    assert len(run.trials) == 4
    for trial in run.trials:
        own = round(trial.config["train.epochs"] * questions)
        assert [each.examples for each in trial.evaluations] == [*rungs[:-1], own]
    assert run.winner.config["train.epochs"] == 0.9
    by_epochs = run.table(by="epochs", rung="last")
    assert "at the end of training" in by_epochs.attrs["title"]
    assert run.report().exists()
    assert run.to_optuna(tmp_path / "study.db") == "tiny"
    assert len(qatune.retrain(run.folder, top=3).details["candidates"]) == 3
    trained = RunRecord.open(run.folder / "retraining")
    assert min(len(training.evaluations) for training in trained.trials) < len(trained.info.rungs)
    assert all(trained.checkpoints(training).names() for training in trained.trials)
    # The next search can learn from this one, and keeps its own copy of what it learned.
    changes = {"search": {"trials": 1, "learn_from": [str(run.folder)]}}
    (trial,) = qatune.search(SPEC | changes, tmp_path / "next").trials
    assert (trial.proposer, trial.config) == ("earlier run", run.winner.config)
    assert (tmp_path / "next/lessons.json").exists()


def test_a_listed_length_must_lie_in_the_space():
    with pytest.raises(qatune.SpecError, match=r"train.epochs must lie from 0.3 to 0.9"):
        qatune.check(SPEC | {"search": {"first": [{"train.epochs": 2}]}})
    with pytest.raises(qatune.SpecError, match=r"gives the length as train.epochs"):
        qatune.check(SPEC | {"search": {"first": [{"train.examples": 20}]}})
