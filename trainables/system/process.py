"""Threads, memory limits and leak detection for the process that a training runs in."""

import ctypes
import gc
import os
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import torch

# A process's GPU memory overhead: the CUDA context and the libraries' kernels.
CONTEXT_MB = 1000
_TRIM_INTERVAL_SECONDS = 60
# Memory that finished trials may leave in a process. Lazily loaded libraries account for some.
_MAX_LEAK_MB, _MAX_LEAK_WITH_CUDA_MB, _MAX_GPU_LEAK_MB = 300, 2000, 200


@contextmanager
def training_process(threads: int, device: torch.device) -> Iterator[None]:
    """Use `threads`, and leave the caller's thread count and random generators as they were."""
    _heap().trim_if_due()
    if device.type == "cuda":
        keep_triton_cache_local()
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    # Attention weights of far words, and a collapsed net, are full of denormals, which are slow.
    torch.set_flush_denormal(True)
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


def keep_triton_cache_local() -> None:
    """Put it where `torch.compile` would. Its default is in HOME, which nodes may share by NFS."""
    from torch._inductor.runtime.cache_dir_utils import triton_cache_dir

    os.environ["TRITON_CACHE_DIR"] = triton_cache_dir(0)  # which keeps a value that is set


def limit_gpu_memory(share: float) -> None:
    """Limit this process to a fraction of the GPU. Ray only places trials, and enforces nothing."""
    if share > 0 and torch.cuda.is_available():
        total_mb = torch.cuda.get_device_properties().total_memory / 2**20
        usable = max(0.0, share - CONTEXT_MB / total_mb) if share < 1 else 1.0
        torch.cuda.set_per_process_memory_fraction(usable)
        torch.cuda.reset_peak_memory_stats()


def release_gpu_memory() -> None:
    if torch.cuda.is_initialized():
        if "torch._inductor.cudagraph_trees" in sys.modules:  # whose pool nothing else frees
            torch.compiler.reset()
        gc.collect()
        torch.cuda.empty_cache()


def peak_gpu_mb(device: torch.device) -> float:
    return torch.cuda.max_memory_reserved(device) / 2**20 if device.type == "cuda" else 0.0


def release_memory() -> None:
    """Give what a finished training took back to the system."""
    _heap().trim()


def reset_peak_memory() -> None:
    """Forget what earlier work in this process took. Only Linux can."""
    _heap().trim()
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5", "ascii")


def peak_memory_mb() -> float:
    with suppress(OSError, IndexError):  # `getrusage` would count the parent process's peak too
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) / 2**10
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


class LeakMonitor:
    """Detects memory that earlier trials have leaked in this process."""

    def __init__(self) -> None:
        self._baseline_mb = _private_memory_mb()

    def restart_reason(self, after_error: bool) -> str:
        """Clean up after a trial. Returns why the process must be replaced, or ""."""
        cuda = torch.cuda.is_initialized()
        if cuda and after_error:  # after some CUDA errors, nothing more works in the same process
            return "the trial before it failed while using CUDA"
        release_gpu_memory()
        if cuda and (leaked := torch.cuda.memory_allocated() / 2**20) > _MAX_GPU_LEAK_MB:
            return f"earlier trials left {leaked:,.0f} MB of the GPU's memory in use"
        limit_mb = _MAX_LEAK_WITH_CUDA_MB if cuda else _MAX_LEAK_MB
        if _private_memory_mb() - self._baseline_mb > limit_mb:  # it takes a while
            gc.collect()
            release_memory()
        if (leaked := _private_memory_mb() - self._baseline_mb) > limit_mb:
            return f"earlier trials left {leaked:,.0f} MB of memory in use"
        return ""


def _private_memory_mb() -> float:
    """Resident memory, less mapped files such as the data. Only Linux reports those."""
    memory = psutil.Process().memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 2**20


class _Heap:
    """Stops glibc from returning each step's tensors to the system, only to fault them in again.

    Batches of many shapes then leave holes that add up to hundreds of MB, so now and then all
    that is free is returned.
    """

    def __init__(self) -> None:
        self._libc, self._last_trim = ctypes.CDLL(None), time.monotonic()
        if hasattr(self._libc, "mallopt"):
            trim_threshold, mmap_max = -1, -4
            self._libc.mallopt(trim_threshold, 2**31 - 1)
            self._libc.mallopt(mmap_max, 0)  # an embedding's gradient is over any mmap threshold

    def trim_if_due(self) -> None:
        if time.monotonic() - self._last_trim > _TRIM_INTERVAL_SECONDS:
            self.trim()

    def trim(self) -> None:
        if hasattr(self._libc, "malloc_trim"):
            self._libc.malloc_trim(0)
        self._last_trim = time.monotonic()


_heap = cache(_Heap)
