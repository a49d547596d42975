import os
from pathlib import Path

import pytest
from hypothesis import settings

from qa_models.data.prepared import DataConfig, prepare

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests leave the user's caches alone and download nothing."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QATUNE_CACHE", str(folder / "qatune"))
        patch.setenv("HF_DATASETS_CACHE", str(folder / "datasets"))
        patch.setenv("HF_HUB_CACHE", str(folder / "hub"))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def public_data():
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("QATUNE_TEST_DATA", default))
    if not (folder / "squad").is_dir():
        pytest.skip("SQuAD is not here: set QATUNE_TEST_DATA, as docs/development.md describes")
    return folder


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parent / "inputs"


@pytest.fixture(scope="session")
def data(private_cache):
    return prepare(DataConfig(train="synthetic:train:600", validation=0.1))
