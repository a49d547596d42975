"""The deadline's arithmetic, on a simulated clock. test_slow_store.py stalls a real client."""

import pytest

from trainables.storage import retries
from trainables.storage.retries import DEADLINE_SECONDS, TRY_SECONDS, Retrier


class Store:
    """Also the clock. A request stalls until the client drops it, while `now < back_at`."""

    def __init__(self):
        self.now, self.back_at = 0.0, float("inf")

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def request(self):
        if self.now >= self.back_at:
            return "an answer"
        self.now += TRY_SECONDS
        raise OSError("Timeout was reached")


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(retries, "time", store := Store())
    return store


@pytest.fixture
def retrier(store):
    """Of a store that has answered before."""
    retrier = Retrier(lambda error: isinstance(error, FileNotFoundError))
    retrier.run("read", str)
    return retrier


def test_many_operations_wait_for_one_deadline_in_all(store, retrier):
    for kind in ["write", "read"] * 50:
        with pytest.raises(OSError, match=r"has failed for 1\d\d s: Timeout"):
            retrier.run(kind, store.request)
    assert DEADLINE_SECONDS - TRY_SECONDS <= store.now <= DEADLINE_SECONDS


def test_each_outage_shorter_than_the_deadline_is_waited_out(store, retrier):
    for _ in range(3):
        store.back_at = store.now + 90
        assert retrier.run("write", store.request) == "an answer"


def test_a_store_that_comes_back_is_used_again(store, retrier):
    with pytest.raises(OSError):
        retrier.run("write", store.request)
    store.back_at = store.now = store.now + TRY_SECONDS
    assert retrier.run("write", store.request) == "an answer"
    store.back_at = store.now + 90
    assert retrier.run("write", store.request) == "an answer"


def test_reads_that_work_give_stalled_writes_no_new_deadline(store, retrier):
    with pytest.raises(OSError):
        retrier.run("write", store.request)
    began = store.now = store.now + TRY_SECONDS
    retrier.run("read", str)
    with pytest.raises(OSError):
        retrier.run("write", store.request)
    assert store.now - began == TRY_SECONDS


def test_a_store_that_never_answered_is_not_waited_for(store):
    with pytest.raises(OSError):
        Retrier(lambda error: False).run("read", store.request)
    assert store.now == 2 * TRY_SECONDS
