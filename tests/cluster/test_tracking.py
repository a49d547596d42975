"""The real MLflow on a local store, and the real W&B offline."""

import json
import os
import pty
import struct
import subprocess
import sys
from collections import defaultdict

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from tests.support.commands import tiny
from tests.support.paths import ROOT
from trainables.storage import open_folder

SPEC = tiny(train={"steps": 27, "lr": {"log": [1e-3, 1e-2]}}, search={"trials": 4})


class Watcher(qatune.Observer):
    def __init__(self, stop_at=None):
        self.notes, self.stop_at = [], stop_at

    def noted(self, note):
        self.notes.append(note)

    def progressed(self, trial):
        if trial.step == self.stop_at:
            raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def local_trackers(tmp_path, monkeypatch, unsupervised):
    variables = {
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
    }
    variables |= {f"WANDB_{kind}DIR": str(tmp_path) for kind in ("", "CACHE_", "CONFIG_", "DATA_")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


def log_records(content):
    """Of a LevelDB log, in which W&B keeps an offline run. A record may span blocks."""
    at, record = 7, b""
    while at < len(content):
        if (left := -at % 32768) < 7:
            at += left
        size, kind = struct.unpack_from("<HB", content, at + 4)
        record, at = record + content[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # whole, or the last part
            yield record
            record = b""


def wandb_losses(folder):
    """The examples at which each run's validation loss was logged, by the run's id."""
    from wandb.proto.wandb_internal_pb2 import Record

    found = defaultdict(list)
    for file in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        for data in log_records(file.read_bytes()):
            items = Record.FromString(data).history.item
            row = {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}
            if "validation/loss" in row:
                found[file.stem].append((row["examples"], row["validation/loss"]))
    return list(found.values())


@pytest.mark.slow
def test_a_trial_is_one_run_however_often_it_is_promoted_or_resumed(tmp_path):
    spec, run = load_spec(SPEC, {"search.track": ["mlflow", "wandb"]}), open_folder("run")
    with pytest.raises(KeyboardInterrupt):
        searches.start(spec, run, InProcess(), Watcher(stop_at=9))
    record = searches.resume(run, InProcess(), watcher := Watcher())
    searches.resume(run, InProcess(), watcher)
    assert watcher.notes == []
    assert max(len(trial.spells) for trial in record.trials) > 1
    losses = [[(e.examples, e.loss) for e in trial.evaluations] for trial in record.trials]
    assert sorted(wandb_losses(tmp_path)) == sorted(losses)

    from mlflow import MlflowClient

    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    runs = sorted(runs, key=lambda each: each.info.run_name)
    for trial, theirs, expected in zip(record.trials, runs, losses, strict=True):
        logged = client.get_metric_history(theirs.info.run_id, "validation/loss")
        assert sorted((point.step, point.value) for point in logged) == expected
        curve = client.get_metric_history(theirs.info.run_id, "train/loss")
        assert len(curve) == len(record.history(trial))
        assert float(theirs.data.params["train.lr"]) == trial.config["train.lr"]
        assert (theirs.info.status, theirs.data.tags["qatune.state"]) == ("FINISHED", trial.state)
        assert theirs.data.tags["qatune.rule"] == "SQuAD"

    later = {
        "name": "later",
        "search.track": "mlflow",
        "search.start_from": "run",
        "search.trials": 1,
    }
    record = searches.start(load_spec(SPEC, later), open_folder("later"), InProcess(), Watcher())
    runs = client.search_runs([client.get_experiment_by_name("later").experiment_id])
    assert len(runs) == len(record.trials) == 5


def test_a_tracker_that_fails_is_noted_once_and_the_search_ends_well(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "no-such-scheme://store")
    spec = load_spec(SPEC, {"search.track": "mlflow", "search.trials": 1, "train.steps": 2})
    assert searches.start(spec, open_folder("run"), InProcess(), watcher := Watcher()).winner()
    assert [note[:13] for note in watcher.notes] == ["mlflow failed"]


def test_one_that_is_missing_or_misspelt_is_refused_first(monkeypatch):
    monkeypatch.setattr("cluster.tracking.forwarder.find_spec", lambda name: None)
    with pytest.raises(qatune.SpecError, match="pip install wandb"):
        qatune.search(SPEC, "run", {"search.track": "wandb"})
    with pytest.raises(qatune.SpecError, match="Did you mean mlflow"):
        qatune.search(SPEC, "run", {"search.track": "mlfow"})


def test_wandb_without_a_login_says_so_and_never_prompts(tmp_path):
    code = "from cluster.tracking.to_wandb import Tracker; Tracker()"
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("WANDB_", "NETRC"))}
    own = {"HOME": str(tmp_path), "WANDB_BASE_URL": "http://127.0.0.1:9", "PYTHONPATH": str(ROOT)}
    own["WANDB_ERROR_REPORTING"] = "false"
    _, terminal = pty.openpty()
    options = {"stdin": terminal, "capture_output": True, "text": True, "timeout": 120}
    done = subprocess.run([sys.executable, "-c", code], env=kept | own, check=False, **options)
    assert "no one is logged in" in done.stderr
