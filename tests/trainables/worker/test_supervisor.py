"""Real trials that misbehave, each in a real process. One supervisor serves them all."""

import os
import re
import threading
from contextlib import closing

import psutil
import pytest

from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from tests.support.consistency import survivors
from tests.support.misbehaving import NAME
from trainables.storage import open_folder
from trainables.worker.jobs import Job
from trainables.worker.logs import read_log
from trainables.worker.supervisor import Supervisor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def supervisor():
    with closing(Supervisor()) as supervisor:
        yield supervisor


@pytest.fixture
def begin(supervisor, data, tmp_path_factory):
    def begin(fault, seconds=0, **changes):
        folder = tmp_path_factory.mktemp("trial")
        (folder / "trial.json").touch()
        config = {"model.name": NAME, "model.hidden_size": 8, "train.steps": 6}
        config |= {"model.fault": fault, "model.seconds": seconds, "train.batch_size": 4}
        job = {"config": config, "data": str(data.folder), "rungs": [], "threads": 1, "gpus": 0}
        supervisor.begin(Job(**job | changes, folder=str(folder)).model_dump_json())
        return folder

    return begin


@pytest.fixture
def run(supervisor, begin):
    """Gives a trial's last report and its log."""

    def run(*arguments, **changes):
        return finish(supervisor, begin(*arguments, **changes))

    return run


def finish(supervisor, folder):
    while not (report := supervisor.report()).last:
        pass
    return report, read_log(open_folder(folder))


@pytest.mark.parametrize(
    ("fault", "stage", "place"),
    [
        ("hangs in building", "building", "in to\n"),
        ("hangs in validation", "validating", "in misbehave_in_validation\n"),
    ],
)
def test_a_hang_at_the_start_of_a_stage_is_ended_with_its_stack(run, fault, stage, place):
    run("none")  # after which the process has imported all it needs, and builds at once
    report, log = run(fault, patience=3, first_patience=3)
    assert (report.error.kind, report.error.stage, report.infrastructure) == ("hung", stage, False)
    assert place in log


def test_a_hang_in_another_program_takes_that_along(run):
    report, log = run("hangs in a program", patience=1)
    assert report.error.stage == "training"
    pid = int(re.search(r"waiting for process (\d+)", log)[1])
    assert not survivors([process for process in psutil.process_iter() if process.pid == pid])


def test_a_slow_first_step_is_no_hang(run):
    report, _ = run("is slow", 4, patience=2)
    assert report.progress.state == "completed"


def test_a_long_validation_is_no_hang(run):
    data = prepare(DataConfig(train="synthetic:train:2400", validation=0.7))
    report, _ = run("validates slowly", 0.3, data=str(data.folder), patience=2, first_patience=3)
    progress = report.progress
    assert progress.state == "completed"
    assert progress.seconds - progress.train_seconds > 3


def test_slow_steps_earn_more_patience(run):
    report, _ = run("dawdles", 0.7, patience=0.1)
    assert report.progress.state == "completed"


def test_a_stalled_store_is_no_hang(supervisor, begin):
    folder = begin("none", patience=1, first_patience=2)
    stalled = folder / "checkpoints" / "0" / "manifest.json"
    stalled.parent.mkdir(parents=True)
    os.mkfifo(stalled)  # reading it waits for a writer
    report = supervisor.report()
    threading.Thread(target=stalled.write_text, args=["{"], daemon=True).start()
    assert (report.progress, report.error) == (None, None)
    assert finish(supervisor, folder)[0].progress.state == "completed"


def test_a_missing_file_is_the_configs_fault_and_a_missing_run_is_not(supervisor, begin, run):
    report, _ = run("opens a missing file")
    assert (report.error.exception, report.infrastructure) == ("FileNotFoundError", False)
    folder = begin("none")
    (folder / "trial.json").unlink()
    assert finish(supervisor, folder)[0].infrastructure


def test_a_process_is_used_again_until_it_has_grown(run):
    run("none")
    assert "new process" not in run("leaks")[1]
    report, log = run("dies of a leak")
    assert report.progress.state == "completed"
    assert re.search(r"new process, since earlier trials left \d{3} MB", log)
    assert "died" not in log


@pytest.mark.parametrize(
    ("fault", "said"),
    [("dies of a leak", "died (SIGKILL)"), ("runs out of a leak", "ran out of memory")],
)
def test_a_trial_is_not_blamed_for_what_a_used_process_does(run, fault, said):
    run("leaves a trap")
    report, log = run(fault)
    assert report.progress.state == "completed"
    assert said in log


def test_a_trial_that_is_given_up_while_stuck_leaves_its_stack(supervisor, begin):
    folder = begin("hangs")
    while "about to hang" not in read_log(open_folder(folder)):
        assert not supervisor.report().last
    supervisor.close()
    assert "in wait_for_ever" in read_log(open_folder(folder))


def test_a_node_without_torch_is_not_the_configs_fault(supervisor, run, tmp_path, monkeypatch):
    supervisor.close()
    (tmp_path / "torch.py").write_text("raise ImportError('torch is broken')")
    monkeypatch.syspath_prepend(tmp_path)
    report, _ = run("none")
    assert report.infrastructure
    assert "torch is broken" in report.error.message
