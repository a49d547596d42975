import gc
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from hypothesis import settings

from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from tests.support.commands import wait_for
from tests.support.paths import ROOT, STORED
from tests.support.ray_cluster import free_port

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(700, 10, 1000)  # full collections are slow with so many libraries loaded


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that at the end no core waits for one of them."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests leave the user's caches alone and download nothing."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QATUNE_CACHE", str(folder / "qatune"))
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        patch.setenv("HF_DATASETS_CACHE", str(folder / "datasets"))
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def public_data():
    default = ROOT.parent / "shared" / "data"
    folder = Path(os.environ.get("QATUNE_TEST_DATA", default))
    if not (folder / "squad").is_dir():
        pytest.skip("SQuAD is not here: set QATUNE_TEST_DATA, as docs/development.md describes")
    return folder


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture(scope="session")
def stored():
    """The runs, models and exports that earlier releases stored."""
    return STORED


@pytest.fixture
def copy_of(tmp_path):
    """Gives a copy of a stored run, which a test may change."""
    return lambda name: shutil.copytree(STORED / name, tmp_path / name)


@pytest.fixture(scope="session")
def data(private_cache):
    return prepare(DataConfig(train="synthetic:train:600", validation=0.1))


@pytest.fixture
def unsupervised(monkeypatch):
    """Without Ray, trials train in this process: at once, and with a test's patches."""
    from tests.support.unsupervised import Unsupervised

    monkeypatch.setattr("cluster.backends.in_process.Supervisor", Unsupervised)


@pytest.fixture
def without_ray():
    """Whole searches and retrainings run in this process, which saves about 15 CPU-seconds each."""
    from tests.support.unsupervised import trials_in_this_process

    with trials_in_this_process():
        yield


@pytest.fixture(scope="session")
def encoder(tmp_path_factory, private_cache):
    from tests.support.encoders import save_encoder

    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def deep_encoder(tmp_path_factory, private_cache):
    from tests.support.encoders import save_encoder

    return save_encoder(tmp_path_factory.mktemp("deep"), blocks=12)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """The address of a bucket on moto's S3 server, which the AWS_* variables then point to."""
    port = free_port()
    server = subprocess.Popen(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"MOTO_IAM_LOAD_MANAGED_POLICIES": "true"},
    )
    endpoint = f"http://127.0.0.1:{port}"

    def bucket_is_made():
        with suppress(OSError), urlopen(Request(f"{endpoint}/runs", method="PUT")):
            return True

    try:
        wait_for(bucket_is_made)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            patch.setenv("AWS_ACCESS_KEY_ID", "testing")
            patch.setenv("AWS_SECRET_ACCESS_KEY", "a-secret-for-the-tests")
            patch.setenv("AWS_REGION", "us-east-1")
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            yield "s3://runs"
    finally:
        server.terminate()
        server.wait()
