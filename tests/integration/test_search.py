"""Whole searches on real Ray, through the command."""

import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from ipaddress import ip_address

import psutil
import pytest

from qatune import load_run
from tests.support.commands import (
    command,
    invoke,
    invoke_json,
    qatune_json,
    spec_file,
    tiny,
    wait_for,
)
from tests.support.consistency import survivors

pytestmark = pytest.mark.slow
SPEC = tiny(
    train={"lr": {"log": [1e-3, 5e-2]}},
    search={"trials": 8, "first": [{"train.lr": 1e30}]},
) | {
    "model": {
        "one_of": [
            {"name": "bidaf", "hidden_size": 8},
            {"name": "qanet", "hidden_size": 8, "heads": {"choice": [2, 3]}, "passes": 1},
        ]
    }
}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    return folder / "run", qatune_json("search", spec_file(folder, SPEC), "--out", folder / "run")


@pytest.fixture
def run(searched, tmp_path):
    """A copy in another place."""
    return shutil.copytree(searched[0], tmp_path / "moved run")


def test_the_table_ranks_the_trials_without_ray_or_torch(searched, run):
    rows = qatune_json("table", run, without=("ray", "torch"))
    assert rows == searched[1]["trials"]
    assert sorted(row["trial"] for row in rows) == list(range(8))
    assert (rows[0]["state"], rows[0]["step"]) == ("completed", 45)
    assert (rows[-1]["state"], rows[-1]["trial"]) == ("diverged", 0)
    assert sum(row["state"] == "stopped" for row in rows) >= 4
    assert {row.get("model.heads") for row in rows} == {None, 2}
    assert "Trial 0 diverged" in invoke("table", run).stdout


def test_a_run_holds_no_pickle(run):
    files = [path for path in run.rglob("[!.]*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".yaml"}


def test_a_run_is_never_overwritten(run):
    before = (run / "run.json").read_bytes()
    assert "never overwritten" in invoke("search", "demo", "--out", run, status=2).stderr
    assert (run / "run.json").read_bytes() == before


def test_retrain_then_answer(searched, run, unsupervised):
    same = invoke_json("retrain", run)
    assert same["validation"]["f1"] == searched[1]["winner"]["f1"]
    longer = invoke_json("retrain", run, "--set", "train.steps=200")
    assert (longer["step"], longer["test"]["f1"] > 50) == (200, True)
    assert (run / "best-1/model.json").exists()
    question = ["--question", "When did the mill open?", "--context", "The mill opened in 1851."]
    assert invoke("predict", run / "best", *question).stdout == "1851\n"


def test_a_terminal_gets_a_live_table_and_a_time_budget_a_winner(tmp_path):
    ours, theirs = pty.openpty()
    spec = spec_file(tmp_path, SPEC | {"search": {"time": "1s"}})
    line = command("search", spec, "--out", tmp_path / "run")
    process = subprocess.Popen(
        line, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert b"finishing the leader |" in shown
    assert load_run(tmp_path / "run").winner.step == 45


def test_a_killed_driver_leaves_no_process(tmp_path):
    process = subprocess.Popen(
        command("search", spec_file(tmp_path, SPEC), "--out", tmp_path / "run")
    )
    try:
        wait_for((tmp_path / "run/trials").exists)
        family = psutil.Process(process.pid).children(recursive=True)
        names = {member.name() for member in family}
    finally:
        process.kill()
        process.wait()
    assert "raylet" in names
    assert not survivors(family, 40)  # Ray's agents by themselves would take over 60 seconds


def test_ctrl_c_then_resume_and_ray_stays_on_loopback(tmp_path, without_ray):
    run = tmp_path / "run"
    spec = spec_file(tmp_path, SPEC | {"train": SPEC["train"] | {"steps": 180}})
    process = subprocess.Popen(command("search", spec, "--out", run), start_new_session=True)
    try:
        wait_for(lambda: (run / "trials/0003/trial.json").exists())
        family = psutil.Process(process.pid).children(recursive=True)
        addresses = set()
        for member in [psutil.Process(process.pid), *family]:
            with suppress(psutil.NoSuchProcess):
                for link in member.net_connections():
                    addresses |= {end.ip for end in (link.laddr, link.raddr) if end}
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.wait(120) == 130
    assert addresses
    assert all(ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family), 30)

    before = load_run(run).trials
    assert "running" not in {trial.state for trial in before}
    invoke("resume", run)
    after = {trial.number: trial for trial in load_run(run).trials}
    assert (len(after), load_run(run).winner.step) == (8, 180)
    for trial in before:
        assert after[trial.number].config == trial.config
        assert after[trial.number].evaluations[: len(trial.evaluations)] == trial.evaluations
