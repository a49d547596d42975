import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from qa_models.dataset import cache, checksums
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare

DAMAGES = {
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:-64] + bytes(64)),
    "cut short": lambda path: os.truncate(path, 100),
    "missing": lambda path: path.unlink(),
    "without checksums": lambda path: (path.parents[1] / checksums.MANIFEST).unlink(),
}
CONFIG = DataConfig(train="synthetic:a:50", validation="synthetic:v:5")


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QATUNE_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_entry_is_built_again_and_on_a_node_fetched_again(damage):
    entry = prepare(CONFIG).folder
    whole = cache.entry_files(entry)
    for reopen in (lambda: prepare(CONFIG), lambda: cache.fetch_entry(entry.name, lambda: whole)):
        DAMAGES[damage](entry / "train/answers.npy")
        assert cache.entry_files(entry) != whole
        reopen()
        assert cache.entry_files(entry) == whole


def test_damaged_vectors_are_read_again(tmp_path):
    (tmp_path / "v.txt").write_text("the 1 2\nzyzzyva 3 4\n")
    config = CONFIG.model_copy(update={"vectors": str(tmp_path / "v.txt")})
    values = cache.cache_folder() / prepare(config).summary["vectors_entry"] / "values.npy"
    values.write_bytes(values.read_bytes()[:-8] + bytes(8))
    assert prepare(config).vocabulary().describe(["zyzzyva"]).vectors.tolist() == [[3, 4]]


def test_a_worker_that_cannot_get_a_whole_entry_says_so():
    entry = prepare(CONFIG).folder
    DAMAGES["zeroed"](entry / "train/answers.npy")
    with pytest.raises(OSError, match="gone or damaged"):
        cache.fetch_entry(str(entry), None)
    with pytest.raises(OSError, match="the driver's copy of the prepared data is damaged"):
        cache.fetch_entry("on-a-node", lambda: cache.entry_files(entry))


def test_a_process_reads_an_entry_again_only_if_it_was_touched(monkeypatch):
    entry, read, crc = prepare(CONFIG).folder, [], checksums._crc
    monkeypatch.setattr(checksums, "_TICK_SECONDS", 0)
    assert checksums.is_intact(entry)
    monkeypatch.setattr(checksums, "_crc", lambda path: read.append(path) or crc(path))
    assert (checksums.is_intact(entry), read) == (True, [])
    answers = entry / "train/answers.npy"
    before = answers.stat().st_ctime
    while answers.stat().st_ctime == before:
        DAMAGES["zeroed"](answers)
    assert not checksums.is_intact(entry)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_locks_builders_neither_wait_nor_clash(monkeypatch, code):
    def flock(descriptor, operation):
        raise OSError(code, os.strerror(code))

    def build(folder):
        (folder / "file").write_text("content")
        both_building.wait(60)

    monkeypatch.setattr("fcntl.flock", flock)
    both_building = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        (entry,) = set(pool.map(lambda _: cache.cached("kind", [], build), range(2)))
    assert (entry / "file").read_text() == "content"
    assert not list(cache.cache_folder().glob(".draft-*"))
