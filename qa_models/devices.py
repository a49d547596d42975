"""Device selection, mixed precision and out-of-memory detection."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from qa_models.cuda_faults import cuda_fault
from qa_models.errors import InputError


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def checked_device(name: str = "auto") -> torch.device:
    """The device of a `--device`, once it has been seen to work. `auto` is a GPU if one is seen."""
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9][0-9]?))?", name := str(name)):
        raise InputError(f"--device {name}: must be auto, cpu, cuda or cuda:NUMBER.")
    device = best_device() if name == "auto" else torch.device(name)
    if device.type == "cuda" and (fault := cuda_fault(str(device))):
        raise InputError(f'this machine {fault}, or pass --device cpu (in Python, device="cpu").')
    return device


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error means out of memory. Only CUDA's allocator has an error type for it."""
    markers = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    has_marker = isinstance(error, RuntimeError) and any(sign in str(error) for sign in markers)
    return has_marker or isinstance(error, torch.OutOfMemoryError | MemoryError)


def half_type(device: torch.device, on_cpu: bool = False) -> torch.dtype | None:
    """The dtype for autocast: bfloat16 on GPUs that have it, and float16 on older ones.

    A CPU has none unless `on_cpu` asks for bfloat16 and it has the instructions.
    """
    if device.type != "cuda":
        native = on_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
        return torch.bfloat16 if native else None
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


@contextmanager
def autocast(device: torch.device, on_cpu: bool = False) -> Iterator[None]:
    """For a forward pass: half precision where there is one, and attention without cuDNN.

    cuDNN's attention plans each shape anew, and with a mask its gradients can be NaN at lengths of
    64 modulo 128 (pytorch/pytorch#196678). The memory-efficient kernel takes its place.
    """
    dtype, allowed = half_type(device, on_cpu), torch.backends.cuda.cudnn_sdp_enabled()
    kind = "cuda" if device.type == "cuda" else "cpu"
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        with torch.autocast(kind, dtype, enabled=dtype is not None):
            yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(allowed)
