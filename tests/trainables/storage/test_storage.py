"""One suite for every kind of storage."""

import uuid

import pytest

from qa_models import InputError
from trainables.storage import open_folder
from trainables.storage.memory import MemoryFolder
from trainables.worker.logs import Log, read_log


@pytest.fixture(params=["local", "s3", "memory"])
def folder(request, tmp_path):
    if request.param == "memory":
        return MemoryFolder() / "a run"
    base = request.getfixturevalue("s3") if request.param == "s3" else tmp_path
    return open_folder(f"{base}/{uuid.uuid4().hex}/a run")


def test_write_read_list_and_delete(folder):
    assert (folder.names(), folder.has("a")) == ([], False)
    for name in ("a.gz", ".hidden"):
        folder.write(name, b"old")
    folder.write("a.gz", b"new")
    (folder / "b" / "c").write("empty", b"")
    assert (folder.names(), folder.has("b"), folder.read("a.gz")) == (["a.gz", "b"], True, b"new")
    folder.copy_to(
        copy := MemoryFolder() if "memory:" in str(folder) else open_folder(f"{folder} copy")
    )
    assert (copy / "b" / "c").read("empty") == b""
    for name in ("a.gz", "b", "never there"):
        (folder / name).delete()
    assert folder.names() == []
    with pytest.raises(FileNotFoundError):
        folder.read("a.gz")


def test_a_log_keeps_its_spells_in_order_and_no_secret(folder, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "b7f3a1c9d5e2")
    for attempt, suffix in ((10, ""), (9, "_end"), (9, "")):
        log = Log(folder, attempt, suffix)
        log.write(f"{attempt}{suffix} b7f3a1c9d5e2\n".encode())
        log.save()
    assert read_log(folder).splitlines() == [f"{n} [redacted]" for n in ("9", "9_end", "10")]


@pytest.mark.parametrize("location", ["gs://bucket/run", "s3://", "s3://key:hunter2@bucket/run"])
def test_other_places_are_refused(location):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX") as error:
        open_folder(location)
    assert "hunter2" not in str(error.value)
