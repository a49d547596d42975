"""Searches on real Ray, through the command, in which most configs misbehave."""

import json
import os
import re
import shutil

import psutil
import pytest

import qatune
from tests.support.commands import qatune as run_command
from tests.support.commands import spec_file, tiny
from tests.support.misbehaving import NAME
from tests.support.paths import ROOT

pytestmark = pytest.mark.slow
IMPORTABLE = {"PYTHONPATH": str(ROOT)}  # the reader, from any folder
FAULTS = [
    "raises",
    "opens a missing file",
    "spoils CUDA",
    "none",
    "holds the GIL",
    "crashes",
    "loses its worker once",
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
    variables = os.environ | IMPORTABLE | {"MISBEHAVING_PRINTS": "1"}
    return folder / "run", run_command(*line, env=variables, cwd=folder)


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
    assert json.loads(done.stdout)["winner"]["state"] == "completed"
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


def test_a_trial_goes_on_when_its_worker_is_lost(trial_that):
    trial, log = trial_that("loses its worker once")
    assert (trial.state, len(trial.spells)) == ("completed", 2)
    assert "Its process died.\nThe actor died unexpectedly" in log


def test_a_retraining_that_hangs_is_ended(searched, tmp_path):
    run = shutil.copytree(searched[0], tmp_path / "run")
    with pytest.raises(qatune.SearchFailed, match="no progress"):
        qatune.retrain(run, {"model.fault": "holds the GIL", "resources.patience": 4})
    assert "in hold_the_gil" in qatune.logs(run / "retraining", 0)


def test_a_node_out_of_memory_counts_against_its_largest_trial_only(tmp_path):
    memory = psutil.virtual_memory()
    if memory.available < 10 * 2**30:
        pytest.skip("it needs 10 GB of free memory")
    # Ray's limit is lowered to a little above what is in use, so the machine never runs short.
    limit = (memory.total - memory.available + 5 * 2**30) / memory.total
    faults = ["fills its node once", "waits for that once"]
    spec = tiny(
        model={"name": NAME, "fault": {"choice": faults}},
        train={"steps": 9},
        search={"scheduler": "none", "first": [{"model.fault": fault} for fault in faults]},
        resources={"cpus": 0.5},
    )
    variables = os.environ | IMPORTABLE | {"RAY_memory_usage_threshold": str(limit)}
    run = tmp_path / "run"
    run_command("search", spec_file(tmp_path, spec), "--out", run, env=variables, cwd=tmp_path)
    assert [trial.state for trial in qatune.load_run(run).trials] == ["completed"] * 2
    assert "Its process died (out of memory)." in qatune.logs(run, 0)
    assert "of which trial 0 held the most" in qatune.logs(run, 1)
