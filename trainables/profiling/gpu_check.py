"""Check that a node can train on its GPU, and say how to fix it if not."""

import threading
from typing import Any

import torch

from trainables.system.secrets import redacted
from trainables.worker.jobs import Fetch, Job

_NO_COMPILER = (
    "cannot compile for Triton, which torch needs at run time. Install gcc, libc's headers and "
    "Python's there"
)
_NO_LIBRARIES = (
    "cannot start torch's CUDA libraries. Check that no other CUDA is on LD_LIBRARY_PATH, and that "
    "no other program has filled the GPU"
)
# Maps a substring of an error from torch, CUDA or Triton to advice for the user.
_FAULTS = {
    "driver on your system is too old": (
        "has an NVIDIA driver that is too old for torch's CUDA {cuda}. Update the driver (CUDA 13 "
        "needs 580), or install a build of torch for an older CUDA"
    ),
    "no kernel image is available": (
        "has a GPU for which this build of torch, for CUDA {cuda}, has no kernels. Install a build "
        "that lists the card in torch.cuda.get_arch_list(), such as one for CUDA 12.6 on a V100"
    ),
    "Failed to find C compiler": _NO_COMPILER,
    "cuda_utils.c": _NO_COMPILER,  # in the command that failed
    "_STATUS_NOT_INITIALIZED": _NO_LIBRARIES,  # of cuDNN or cuBLAS
    "libcudnn": _NO_LIBRARIES,
    "cuDNN version": _NO_LIBRARIES,
    "libcuda.so": (
        "lacks the NVIDIA driver's libraries. Put their folder, on GKE /usr/local/nvidia/lib64, on "
        "LD_LIBRARY_PATH"
    ),
}


def gpu_fault(job: Job, fetch: Fetch | None, configs: list[dict[str, Any]]) -> str:
    """Take a training step with each config. Returns what is wrong with the node, if anything."""
    if not (torch.version.cuda or torch.version.hip):
        return (
            f"has torch {torch.__version__}, which is built without CUDA and so sees no GPU. "
            "Install a CUDA build there, or pass --set resources.gpus=0"
        )
    try:
        torch.ones(1, device="cuda").sum().item()
    except Exception as error:  # torch raises several kinds
        return _known_fault(error) or (
            f"has no GPU that torch can use ({_first_line(error)}). Check that nvidia-smi works "
            "there, and that a container is given the GPUs"
        )
    faults: list[str] = []

    def take_steps() -> None:
        for config in configs:
            try:
                job.model_copy(update={"config": config, "rungs": []}).build_trainer(fetch).advance(
                    0
                )
            except Exception as error:
                faults.append(_known_fault(error))

    # A hang or an unknown error is the config's fault, not the node's. Its trials will report it.
    steps = threading.Thread(target=take_steps, daemon=True)
    steps.start()
    steps.join(job.patience)
    return next(filter(None, faults), "")


def _known_fault(error: Exception) -> str:
    fault = next((fault for substring, fault in _FAULTS.items() if substring in str(error)), None)
    return f"{fault.format(cuda=torch.version.cuda)} ({_first_line(error)})" if fault else ""


def _first_line(error: Exception) -> str:
    first = redacted(str(error)).strip().partition("\n")[0].partition(". ")[0]
    return f"{first:.200}"
