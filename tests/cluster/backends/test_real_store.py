"""A search on SeaweedFS, which is a real server of S3's protocol."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

import qatune
from tests.support.commands import command, spec_file, tiny, wait_for
from tests.support.ray_cluster import free_port
from trainables.storage import open_folder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed"),
]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    flags = [f"-{name}={port}" for name, port in ports.items()]
    flags += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-master.telemetry=false",
    ]
    line = ["weed", "server", "-s3", f"-dir={tmp_path}", "-master.volumeSizeLimitMB=64", *flags]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    # It takes its administrator's keys from these variables too.
    server = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def is_made():
        assert server.poll() is None
        with suppress(BotoCoreError, ClientError):
            return boto3.Session().client("s3").create_bucket(Bucket="runs")

    try:
        wait_for(is_made, 90)
        yield "s3://runs"
    finally:
        server.kill()
        server.wait()
        for port in ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()


def test_a_search_is_killed_resumed_and_retrained(bucket, tmp_path, without_ray):
    spec = tiny(train={"lr": {"log": [1e-3, 1e-1]}}, search={"trials": 4, "concurrency": 1})
    run = f"{bucket}/run"
    driver = subprocess.Popen(command("search", spec_file(tmp_path, spec), "--out", run))
    try:
        wait_for(lambda: open_folder(run).has("trials/0001/checkpoints"))
    finally:
        driver.kill()
        driver.wait()
    before = qatune.load_run(run)
    after = qatune.resume(run).record
    assert (before.record.info.finished, after.info.finished, len(after.trials)) == (False, True, 4)
    for trial in before.trials:
        assert after.trials[trial.number].evaluations[: len(trial.evaluations)] == trial.evaluations
    result = qatune.retrain(run, baseline=False)
    assert qatune.evaluate("synthetic:test:60", result.folder).f1 == pytest.approx(
        result.test["f1"]
    )
    open_folder(run).delete()
    assert open_folder(bucket).names() == []
