"""A run from elsewhere is data: it leads nowhere outside itself, and gets no code run or secret."""

import json
import os
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest

import qatune
from cluster.backends.in_process import InProcess
from cluster.ray_runtime import known_addresses
from cluster.run.integrity import Allowlist
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.spec.spec import load_spec
from cluster.workflows import searches
from qatune.cli.main import main
from tests.support.commands import tiny
from tests.support.paths import STORED
from trainables.storage import open_folder

TOKEN = "a-token-for-the-tests"
READER = """
from pydantic import field_validator
from qa_models import Reader, WordReaderConfig

class Mine(Reader):
    class Config(WordReaderConfig):
        table: str = "default.txt"

        @field_validator("table")
        @classmethod
        def _lower(cls, value):
            return value.lower()
"""


@pytest.fixture
def run(tmp_path, monkeypatch, unsupervised):
    monkeypatch.setattr("qatune.api.search.ray_backend", lambda *_: InProcess())
    return shutil.copytree(STORED / "format-1", tmp_path / "run")


@pytest.fixture
def planted(tmp_path, monkeypatch):
    """The name of a reader that could be imported, and that the run's spec does not name."""
    (tmp_path / "planted.py").write_text(READER)
    monkeypatch.syspath_prepend(tmp_path)
    yield "planted:Mine"
    sys.modules.pop("planted", None)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content, indent=1))


def start_from(run):
    spec = RunRecord.open(STORED / "format-1").info.spec
    loaded = load_spec(spec, {"search.start_from": str(run), "search.trials": 1})
    return searches.start(loaded, open_folder(run.parent / "new"), InProcess(), qatune.Observer())


TRAINING = [qatune.retrain, lambda run: qatune.resume(run, trials=4)]
READING = [qatune.status, qatune.stop, qatune.load_run, lambda run: qatune.logs(run, 0)]


@pytest.mark.parametrize(
    "name",
    [
        *("retraining", "retraining/trials", "best", "best-1", "inputs/model-0", "job.json"),
        *("trials/0003", "trials/0000/checkpoints", "trials/0000/logs/0002.json", ".driver.lock"),
    ],
)
def test_a_link_at_any_depth_is_refused_and_its_target_left_alone(run, tmp_path, name):
    (outside := tmp_path / "outside").mkdir()
    (outside / "thesis.txt").write_text("the only copy")
    shutil.rmtree(run / name, ignore_errors=True)
    (run / name).parent.mkdir(exist_ok=True)
    (run / name).symlink_to(outside / "thesis.txt" if "." in name else outside)
    for command in (*TRAINING, *READING, start_from):
        with pytest.raises(qatune.InputError, match=f"{name}: is a symbolic link"):
            command(run)
    assert [path.read_text() for path in outside.iterdir()] == ["the only copy"]


def test_a_pipe_is_refused_and_not_waited_on(run):
    os.mkfifo(run / "trials/0000/logs/0002.json")
    with pytest.raises(qatune.InputError, match="is a pipe"):
        qatune.status(run)


def test_the_users_own_links_do_no_harm(run, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for name in ("notes.txt", "next.yaml"):
        (run / name).symlink_to(tmp_path / "notes.txt")
    (tmp_path / "latest").symlink_to(run)
    qatune.load_run(tmp_path / "latest").write_next_spec()
    assert "start_from" in (run / "next.yaml").read_text()
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("key", ["model.name", "train.init_from", "model.hidden_size"])
def test_a_trial_brings_in_nothing_that_the_spec_does_not_name(run, planted, key):
    edit(run / "trials/0002/trial.json", lambda trial: trial["config"].update({key: planted}))
    for command in TRAINING:
        with pytest.raises(qatune.InputError, match=r"0002/trial\.json: its .*Remove"):
            command(run)
    assert "planted" not in sys.modules


def test_nor_does_a_trial_that_a_search_starts_from(run, planted):
    change = {"model.name": planted}
    edit(run / "trials/0002/trial.json", lambda trial: trial["config"].update(change))
    origins = {trial.origin for trial in start_from(run).trials}
    assert origins == {f"{run}#0", f"{run}#1", None}
    assert "planted" not in sys.modules


def test_nor_does_a_kept_training(run, planted):
    qatune.retrain(run, {"train.steps": 3})
    change = {"model.name": planted}
    edit(run / "retraining/trials/0000/trial.json", lambda trial: trial["config"].update(change))
    qatune.retrain(run, {"train.steps": 3})
    assert (run / "retraining/trials/0001").exists()
    assert "planted" not in sys.modules


@pytest.mark.parametrize("state", ["whole", "invalid", "not JSON", "empty", "missing"])
def test_nor_does_the_backup_of_the_spec(run, planted, state):
    edit(run / "run.backup.json", lambda info: info["spec"].update(model={"name": planted}))
    if state == "invalid":
        edit(run / "run.json", lambda info: info.update(seconds="many"))
    elif state == "missing":
        (run / "run.json").unlink()
    elif state != "whole":
        (run / "run.json").write_text(
            "" if state == "empty" else f"{(run / 'run.json').read_text()},"
        )
    for command in TRAINING:
        with pytest.raises(qatune.InputError, match=r"run\.backup\.json: .*copy it over"):
            command(run)
    assert "planted" not in sys.modules


def test_a_module_in_the_run_is_not_imported_even_if_its_spec_names_it(run, monkeypatch):
    (run / "carried.py").write_text(READER)
    for file in ("run.json", "run.backup.json"):
        edit(run / file, lambda info: info["spec"].update(model={"name": "carried:Mine"}))
    (run / "next.yaml").write_text("data: {train: 'synthetic:a'}\nmodel: {name: 'carried:Mine'}")
    monkeypatch.chdir(run)
    for command in (*TRAINING, lambda run: qatune.check(run / "next.yaml")):
        with pytest.raises(qatune.SpecError, match=r"cannot be imported .*unless that is a run"):
            command(run)
    assert str(run) not in sys.path


def test_an_own_readers_texts_must_come_from_the_spec(planted):
    allowed = Allowlist({"model": {"one_of": [{"name": planted, "table": {"choice": ["A.txt"]}}]}})

    def fault(table):
        return allowed.fault(Trial(number=0, config={"model.name": planted, "model.table": table}))

    assert [fault(table) for table in ("A.txt", "a.txt", "default.txt")] == [None] * 3
    assert "its model.table is ../other.txt" in fault("../other.txt")


@pytest.mark.parametrize(
    ("file", "key", "name"),
    [
        ("inputs.json", "train", "../../outside.json"),
        ("inputs.json", "train", ".."),
        ("inputs.json", "validation_limit", "train.json"),
        ("starts.json", "/a/model", ".."),
        ("starts.json", "FacebookAI/roberta-base", "model-0"),
    ],
)
def test_the_list_of_copies_names_only_copies(run, file, key, name):
    (run / file).write_text(json.dumps({key: {"name": name, "sha256": "0"}}))
    for command in TRAINING:
        with pytest.raises(qatune.InputError, match=f"{file}: is damaged"):
            command(run)


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A Jobs API whose one job is running until it is stopped. It keeps the tokens it is sent."""
    job = {"type": "SUBMISSION", "entrypoint": "", "status": "RUNNING"}
    answers = {"version": {"ray_version": metadata.version("ray")}, "jobs": []}
    answers |= {"logs": {"logs": "The output."}, "stop": {"stopped": True}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.tokens.append(self.headers.get("Authorization"))
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            last = self.path.rstrip("/").rpartition("/")[2]
            job.update({"status": "STOPPED"} if last == "stop" else {})
            submitted = {"job_id": "1", "submission_id": "1"}
            answer = (
                submitted if (self.command, last) == ("POST", "jobs") else answers.get(last, job)
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("RAY_API_SERVER_ADDRESS", raising=False)
    monkeypatch.setattr(known_addresses, "_given_to_this_process", set())
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tokens, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def submitted_elsewhere(run, address):
    job = {"address": address, "id": "qatune-0123456789ab", "command": "resume"}
    (run / "job.json").write_text(json.dumps(job))
    edit(run / "run.json", lambda info: info.update(finished=False))


@pytest.mark.parametrize("scheme", ["http://", ""], ids=["to submit to", "to join"])
def test_an_address_that_only_the_run_names_is_sent_nothing(run, server, scheme):
    submitted_elsewhere(run, f"{scheme}127.0.0.1:{server.server_port}")
    status = qatune.status(run)
    assert (status.state, status.job["state"]) == ("interrupted", "unknown")
    assert "pass --address" in status.message
    for command in (qatune.logs, qatune.stop, qatune.resume):
        with pytest.raises(qatune.InputError, match="your token is not sent there"):
            command(run)
    qatune.resume(run, address="local")
    assert qatune.status(run).state == "finished"
    assert server.tokens == []


@pytest.mark.parametrize("command", ["status", "logs", "stop"])
def test_an_address_need_be_given_only_once(run, server, command):
    submitted_elsewhere(run, server.address)
    with pytest.raises(SystemExit, match="0"):
        main([command, str(run), "--address", f"{server.address}/"])
    known_addresses._given_to_this_process.clear()  # as for the next command
    assert qatune.logs(run) == "The output."
    assert set(server.tokens) == {f"Bearer {TOKEN}"}


def test_submitting_counts_as_giving_it(server, tmp_path):
    qatune.submit(tiny(), tmp_path / "new", address=server.address)
    known_addresses._given_to_this_process.clear()
    assert qatune.status(tmp_path / "new").state == "running"


def test_so_does_rays_variable(run, server, monkeypatch):
    submitted_elsewhere(run, server.address)
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", server.address)
    assert qatune.status(run).state == "running"


def test_a_job_id_cannot_steer_a_request(run, server):
    submitted_elsewhere(run, server.address)
    edit(run / "job.json", lambda job: job.update(id="../other"))
    assert qatune.stop(run, address=server.address) is False
    assert server.tokens == []
