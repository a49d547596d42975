"""The conditions under which a private Ray is started. `ray.init` itself is replaced."""

import signal

import pytest
import ray
from ray._private import ray_constants, utils
from ray._private.node import Node

from cluster.ray_runtime import private


@pytest.fixture(autouse=True)
def restored_ray_constants(monkeypatch):
    for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
        monkeypatch.setattr(ray_constants, name, True)


def test_ray_starts_without_its_monitors_and_its_sigterm_handler(monkeypatch, tmp_path):
    def hooks():
        return Node.start_monitor, Node.start_api_server, utils.set_sigterm_handler

    originals, during = hooks(), []
    monkeypatch.setattr(ray, "init", lambda **_: during.extend(hooks()))
    private.init_in(str(tmp_path))
    assert [a is b for a, b in zip(during, originals, strict=True)] == [False] * 3
    assert hooks() == originals


def test_ctrl_c_waits_until_ray_has_started(monkeypatch, tmp_path):
    started = []

    def init(**_):
        signal.raise_signal(signal.SIGINT)
        started.append(True)

    monkeypatch.setattr(ray, "init", init)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            private.init_in(str(tmp_path))
    finally:
        signal.signal(signal.SIGINT, before)
    assert started
