"""`--device`, on a machine whose torch has no CUDA."""

import pytest
import torch

import qatune
from qa_models import devices
from tests.support.commands import invoke, spec_file, tiny

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine with no GPU")
SHORT = tiny(train={"steps": 2})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    qatune.train(spec_file(folder, SHORT), folder / "model")
    return folder


@pytest.fixture
def broken_gpu(monkeypatch):
    monkeypatch.setattr(devices, "best_device", lambda: torch.device("cuda"))


@pytest.mark.parametrize(
    "command",
    [
        "train spec.yaml --out new",
        "predict model synthetic:test:5",
        "evaluate synthetic:test:5 model",
    ],
)
def test_a_gpu_that_does_not_work_is_named_and_can_be_declined(folder, broken_gpu, command):
    for flags in ([], ["--device", "cuda:1"]):
        assert "--device cpu" in invoke(*command.split(), *flags, cwd=folder, status=2).stderr
    wrong = invoke(*command.split(), "--device", "gpu", cwd=folder, status=2)
    assert "must be auto, cpu, cuda" in wrong.stderr
    assert invoke(*command.split(), "--device", "cpu", cwd=folder).stdout


def test_a_spec_without_gpus_trains_on_the_cpu(tmp_path, broken_gpu):
    assert qatune.train(SHORT, tmp_path / "model", {"resources.gpus": 0}).progress.device == "cpu"


def test_an_export_is_for_the_cpu(folder):
    refused = invoke("export", "model", "--onnx", "onnx", "--device", "cuda", cwd=folder, status=2)
    assert "on the CPU" in refused.stderr
