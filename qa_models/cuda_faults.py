"""Why torch cannot use a GPU, and how to mend that."""

import torch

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


def cuda_fault(device: str = "cuda") -> str:
    """What keeps this machine from computing on the device, as in "this machine ..."; or ""."""
    if not (torch.version.cuda or torch.version.hip):
        return (
            f"has torch {torch.__version__}, which is built without CUDA and so sees no GPU. "
            "Install a CUDA build there"
        )
    try:
        torch.ones(1, device=device).sum().item()
    except Exception as error:  # torch raises several kinds
        return known_fault(error) or (
            f"has no GPU that torch can use ({_first_line(error)}). Check that nvidia-smi works "
            "there, and that a container is given the GPUs"
        )
    return ""


def collective_fault(gpus: int, error: BaseException) -> str:
    """For a step that works on one GPU, and on several hangs or fails in NCCL."""
    return (
        f"trains on one GPU, but not on {gpus} ({_first_line(error)}). NCCL needs a large "
        "/dev/shm in a container, and NCCL_P2P_DISABLE=1 where GPUs cannot reach each other. "
        "NCCL_DEBUG=INFO shows more, and resources.gpus=1 does without it"
    )


def known_fault(error: BaseException) -> str:
    fault = next((fault for substring, fault in _FAULTS.items() if substring in str(error)), None)
    return f"{fault.format(cuda=torch.version.cuda)} ({_first_line(error)})" if fault else ""


def _first_line(error: BaseException) -> str:
    first = str(error).strip().partition("\n")[0].partition(". ")[0]
    return f"{first:.200}"
