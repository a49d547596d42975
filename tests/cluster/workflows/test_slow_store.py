"""Commands on a run in an S3 store that stalls, or whose every request counts."""

import os
import uuid

import pytest

import qatune
from cluster.run.record import RunRecord
from cluster.workflows.status import statuses
from tests.support.gateway import gateway_to
from tests.support.paths import STORED
from trainables.storage import open_folder, retries

pytestmark = pytest.mark.slow


def uploaded(s3, name):
    run = f"{s3}/{uuid.uuid4().hex}"
    open_folder(STORED / name).copy_to(open_folder(run))
    return run


@pytest.fixture
def gateway(s3, monkeypatch):
    with gateway_to(os.environ["AWS_ENDPOINT_URL"]) as gateway:
        monkeypatch.setenv("AWS_ENDPOINT_URL", gateway.address)
        yield gateway


@pytest.fixture
def short_deadline(monkeypatch):
    """With pauses of a second or more between them, it holds three tries at most."""
    monkeypatch.setattr(retries, "TRY_SECONDS", 2.0)
    monkeypatch.setattr(retries, "DEADLINE_SECONDS", 6.0)


def test_reading_many_trials_gives_up_after_one_deadline(s3, gateway, short_deadline):
    run = uploaded(s3, "half-way-retraining")
    for number in range(2, 50):
        open_folder(f"{run}/trials/{number:04d}").write("trial.json", b"never read")
    gateway.stalls = lambda method, path: "trial.json" in path
    gateway.requests.clear()
    with pytest.raises(qatune.InputError, match=r"trial\.json: cannot be read .*has failed for"):
        qatune.status(run)
    assert sum(gateway.stalls(*request) for request in gateway.requests) <= 16 * 3  # 16 at a time


def test_a_retraining_gives_up_after_one_deadline(s3, gateway, short_deadline, unsupervised):
    class Staller(qatune.Observer):
        def progressed(self, trial):
            if not gateway.stalls("PUT", ""):
                gateway.requests.clear()
                gateway.stalls = lambda method, path: True

    run = uploaded(s3, "half-way-retraining")
    with pytest.raises((qatune.SearchFailed, qatune.InputError, OSError), match="has failed for"):
        qatune.retrain(run, observer=Staller())
    # The training and the lease each wait once. Nothing after them does.
    assert sum(gateway.stalls(*request) for request in gateway.requests) <= 2 * 3


def test_following_reads_only_the_trials_that_may_have_changed(s3, gateway):
    record = RunRecord.open(uploaded(s3, "half-way-run"))
    following = statuses(record.folder.location)

    def trials_read():
        gateway.requests.clear()
        status = next(following)
        read = [path for method, path in gateway.requests if "trial.json" in path]
        assert len(gateway.requests) - len(read) < 12
        assert status == qatune.status(record.folder.location)
        return {int(path.split("/")[-2]) for path in read}

    for trial in record.trials:
        if trial.state == "running":
            trial.interrupt()
            record.save_trial(trial)
    assert trials_read() == set(range(9))
    assert trials_read() == set()
    record.trials[7].start(0)
    record.save_trial(record.trials[7])
    record.save_trial(record.trials[0].model_copy(update={"number": 9}))
    assert trials_read() == {7, 9}
    assert trials_read() == {7}


def refused_by_google(method, path, headers):
    """Cloud Storage's XML API has neither S3's newer checksums nor its deletes in batches."""
    marks = ("aws-chunked", "x-amz-checksum-", "x-amz-sdk-checksum-algorithm", "x-amz-trailer")
    return any(mark in headers for mark in marks) or (method == "POST" and "?delete" in path)


def test_a_run_is_kept_on_a_store_that_refuses_what_google_does(s3, gateway):
    refused = []
    gateway.refuses = lambda *request: refused_by_google(*request) and not refused.append(request)
    run, shard = uploaded(s3, "half-way-retraining"), bytes(12 * 2**20)
    assert qatune.load_run(run).winner
    open_folder(run).write("shard", shard)
    assert open_folder(run).read("shard") == shard
    open_folder(run).delete()
    assert (refused, open_folder(run).names()) == ([], [])
    assert {"PUT", "GET", "DELETE"} <= {method for method, _ in gateway.requests}
