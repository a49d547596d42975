"""Reading a run on S3 while its search writes it."""

import time

import pytest
from botocore.response import StreamingBody

from cluster.run.lease import Holder, holder
from cluster.run.record import TrialReader
from cluster.run.trial import Trial
from trainables.storage import open_folder


@pytest.fixture
def write_meanwhile(monkeypatch):
    """Takes a write, and makes it between the next opening of a file and its reading."""
    waiting, read = [], StreamingBody.read

    def read_later(body, *given):
        if waiting:
            folder, name, content = waiting.pop()
            folder.write(name, content)
        return read(body, *given)

    monkeypatch.setattr(StreamingBody, "read", read_later)
    return lambda *write: waiting.append(write)


@pytest.mark.parametrize("new", [b"ab", b"abcd", b"abcdefgh"])
def test_a_file_is_read_whole_whatever_size_replaces_it(s3, write_meanwhile, new):
    folder = open_folder(f"{s3}/replaced")
    folder.write("file", b"1234")
    write_meanwhile(folder, "file", new)
    assert [folder.read("file") for _ in range(2)] == [b"1234", new]


def test_a_trial_that_grows_while_it_is_read_is_not_taken_for_damaged(s3, write_meanwhile):
    run, notes = open_folder(f"{s3}/growing"), []
    folder, trial = run / "trials" / "0000", Trial(number=0, config={})
    folder.write("trial.json", trial.model_dump_json().encode())
    longer = trial.model_copy(update={"reason": "Its process died."})
    write_meanwhile(folder, "trial.json", longer.model_dump_json().encode())
    assert [each.reason for each in TrialReader(run).read(notes)] == [""]
    assert not notes


def test_a_driver_that_renews_its_lease_meanwhile_is_not_taken_for_gone(s3, write_meanwhile):
    run = open_folder(f"{s3}/renewed")
    driver = Holder(id="a", host="elsewhere", pid=1, renewed=int(time.time()))
    run.write(".driver.json", driver.model_dump_json().encode())
    renewed = driver.model_copy(update={"renewed": driver.renewed + 0.125})
    write_meanwhile(run, ".driver.json", renewed.model_dump_json().encode())
    assert holder(run) == driver
