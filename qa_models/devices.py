"""Where a reader runs, and in what precision."""

import torch


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA's own allocator has an error type for this."""
    signs = ("can't allocate memory", "out of memory", "ALLOC_FAILED")
    said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    return said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def half_type(device: torch.device) -> torch.dtype | None:
    """bfloat16 on GPUs that have it, float16 on older ones, and none on a CPU."""
    if device.type != "cuda":
        return None
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def autocast(device: torch.device) -> torch.autocast:
    dtype = half_type(device)
    return torch.autocast(device.type, dtype, enabled=dtype is not None)
