"""What preflight makes of a GPU's errors. There is no GPU here, so they are raised by hand.

The messages are those of torch's c10/cuda/CUDAFunctions.cpp, of CUDA's
`cudaErrorNoKernelImageForDevice`, of Triton's runtime/build.py, and of torch's NCCLUtils.hpp.
"""

import subprocess
import threading

import pytest
import torch

import qatune
from cluster.backends.preflight import gpu_jobs
from tests.support.commands import TINY
from trainables.profiling import gpu_check
from trainables.training import data_parallel
from trainables.training.trainer import Trainer

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12080). Please update"
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel"
NO_COMPILER = "Failed to find C compiler. Please specify via CC environment variable."
NO_HEADERS = subprocess.CalledProcessError(1, ["/usr/bin/gcc", "/tmp/tmp1/cuda_utils.c", "-O3"])


@pytest.fixture
def fault(monkeypatch):
    """What is said of a node on which the first tensor, or else a training step, does `what`."""
    plan = qatune.check(TINY, ["resources.gpus=1"])
    (job,) = gpu_jobs(plan, str(plan.data.folder))
    monkeypatch.setattr(torch.version, "cuda", "13.0")

    def fault(first=None, step=None, patience=120, gpus=1):
        def ones(*shape, device=None, **options):
            if device == "cuda" and first:
                raise first
            return real(*shape, device=None if device == "cuda" else device, **options)

        def advance(training, seconds):
            if isinstance(step, Exception):
                raise step
            step(training, seconds)

        real = torch.ones
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(Trainer, "advance", advance)
        monkeypatch.setattr(data_parallel, "start_workers", lambda *_: None)
        waits = {"patience": patience, "first_patience": patience}
        changed = job.model_copy(update=waits | {"processes": gpus, "gpus": gpus})
        return gpu_check.gpu_fault(changed, None, [job.config])

    return fault


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        (OLD_DRIVER, "Update the driver"),
        (NO_KERNEL, "Install a build that lists the card"),
        ("Found no NVIDIA driver on your system. Please check", "Check that nvidia-smi works"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_told_with_its_cure(fault, message, cure):
    found = fault(first=RuntimeError(message))
    assert cure in found
    assert message[:30] in found


@pytest.mark.parametrize("error", [RuntimeError(NO_COMPILER), NO_HEADERS])
def test_a_step_finds_that_triton_cannot_compile(fault, error):
    assert "Install gcc" in fault(step=error)


def test_the_step_is_a_real_one(fault):
    """The check lets most errors of a step pass, so one of its own would go unseen."""
    advance, steps = Trainer.advance, []

    def step(training, seconds):
        advance(training, seconds)
        steps.append(training.progress.step)

    assert fault(step=step) == ""
    assert steps == [1]


def test_a_config_that_raises_is_not_the_nodes_fault(fault):
    assert fault(step=ValueError("heads must divide the width")) == ""


def test_nor_is_one_that_hangs(fault):
    release = threading.Event()
    try:
        assert fault(step=lambda *_: release.wait(), patience=2) == ""
    finally:
        release.set()


@pytest.mark.parametrize("hangs", [False, True])
def test_a_step_that_fails_only_in_nccl_is_the_nodes_fault(fault, hangs):
    release = threading.Event()

    def step(training, _seconds):
        if training.split.ranks > 1:
            release.wait(60 * hangs)
            raise torch.distributed.DistBackendError("NCCL error in: x, unhandled system error")

    found = fault(step=step, patience=5, gpus=2)
    release.set()
    assert "but not on 2" in found and "NCCL_P2P_DISABLE" in found
    assert ("no step within 5 seconds" if hangs else "unhandled system error") in found


def test_a_reader_that_cannot_be_trained_on_several_gpus_is_not(fault):
    def step(training, _seconds):
        if training.split.ranks > 1:
            raise RuntimeError("Expected to have finished reduction in the prior iteration")

    assert fault(step=step, gpus=2) == ""


def test_declared_gpus_are_let_through_only_on_request(monkeypatch):
    plan = qatune.check(TINY, ["resources.gpus=1"])
    monkeypatch.setenv("QATUNE_PRETEND_GPUS", "1")
    assert gpu_jobs(plan, "") == []
