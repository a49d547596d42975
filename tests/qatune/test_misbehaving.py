"""One search on real Ray, through the command, in which most configs misbehave."""

import json
import os
import re
import shutil

import pytest

import qatune
from tests.commands import qatune as run_command
from tests.commands import spec_file, tiny
from tests.misbehaving import NAME

FAULTS = [
    "raises",
    "opens a missing file",
    "spoils CUDA",
    "none",
    "holds the GIL",
    "crashes",
    "kills its worker",
]
SPEC = tiny(
    model={"name": NAME, "fault": {"choice": FAULTS}},
    train={"steps": 9},
    search={
        "trials": len(FAULTS),
        "scheduler": "none",
        "concurrency": 1,
        "first": [{"model.fault": fault} for fault in FAULTS],
    },
    resources={"patience": "6s"},
)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("misbehaving")
    line = ["search", spec_file(folder, SPEC), "--out", folder / "run", "--format", "json"]
    return folder / "run", run_command(*line, env=os.environ | {"MISBEHAVING_PRINTS": "1"})


@pytest.fixture
def trial_that(searched):
    """Gives the trial with a fault, and its log."""

    def find(fault):
        (trial,) = [
            t for t in qatune.load_run(searched[0]).trials if t.config["model.fault"] == fault
        ]
        return trial, qatune.logs(searched[0], trial.number)

    return find


def test_standard_output_is_json_alone(searched):
    _, done = searched
    assert json.loads(done.stdout)["winner"]["model.fault"] == "none"
    for noise in ("A worker died", "printed by Python", "printed by C", "printed at exit"):
        assert noise in done.stderr


@pytest.mark.parametrize(
    ("fault", "reason", "logged"),
    [
        ("raises", "ValueError: this config is no good", "Traceback"),
        ("opens a missing file", "FileNotFoundError", "Traceback"),
        ("spoils CUDA", "RuntimeError: CUDA error: an illegal", "Traceback"),
        ("holds the GIL", r"no progress for \d+ seconds while training", "in hold_the_gil"),
        ("crashes", r"died 3 times \(SIGSEGV\)", "in misbehave_in_training"),
        ("kills its worker", "died 3 times", "Its process died"),
    ],
)
def test_a_config_costs_its_own_trial(trial_that, fault, reason, logged):
    trial, log = trial_that(fault)
    assert trial.state == "failed"
    assert re.search(reason, trial.reason)
    assert logged in log


def test_the_trial_after_a_cuda_error_runs_in_a_new_process(trial_that):
    trial, log = trial_that("none")
    assert (trial.state, len(trial.spells)) == ("completed", 1)
    assert "new process, since the trial before it failed while using CUDA" in log


def test_a_retraining_that_hangs_is_ended(searched, tmp_path):
    run = shutil.copytree(searched[0], tmp_path / "run")
    with pytest.raises(qatune.SearchFailed, match="no progress"):
        qatune.retrain(run, {"model.fault": "holds the GIL", "resources.patience": 4})
    assert "in hold_the_gil" in qatune.logs(run / "retraining", 0)
