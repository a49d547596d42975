"""Settings of the process that a training runs in."""

import ctypes
import gc
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import psutil
import torch

# What a process takes of a GPU beside its tensors: CUDA's context, and the libraries' kernels.
CONTEXT_MB = 1000
_TIDY_SECONDS = 15
# What a process may keep of its trials, in MB. Libraries that are loaded late account for some.
_MAX_KEPT, _MAX_KEPT_WITH_CUDA, _MAX_KEPT_ON_GPU = 300, 2000, 200


@contextmanager
def training_process(threads: int, device: torch.device) -> Iterator[None]:
    """Use `threads`, and leave the caller's thread count and random generators as they were."""
    _heap().tidy()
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


def limit_gpu_memory(share: float) -> None:
    """Hold a trial to its fraction of a GPU. Ray only places trials, and enforces nothing."""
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


def peak_memory_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


class Wear:
    """What trials have left behind in this process since it was new."""

    def __init__(self) -> None:
        self._new_mb = _own_memory_mb()

    def unfitness(self, after_error: bool) -> str:
        """Clear up after a trial. Returns why no other should run here; empty if one may."""
        cuda = torch.cuda.is_initialized()
        if cuda and after_error:  # after some CUDA errors, nothing more works in the same process
            return "the trial before it failed while using CUDA"
        release_gpu_memory()
        if cuda and (kept := torch.cuda.memory_allocated() / 2**20) > _MAX_KEPT_ON_GPU:
            return f"earlier trials left {kept:,.0f} MB of the GPU's memory in use"
        most = _MAX_KEPT_WITH_CUDA if cuda else _MAX_KEPT
        if _own_memory_mb() - self._new_mb > most:  # these two take a while
            gc.collect()
            _heap().trim()
        if (kept := _own_memory_mb() - self._new_mb) > most:
            return f"earlier trials left {kept:,.0f} MB of memory in use"
        return ""


def _own_memory_mb() -> float:
    """Resident memory, less mapped files such as the data. Only Linux reports those."""
    memory = psutil.Process().memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 2**20


class _Heap:
    """Stops glibc from returning each step's tensors to the system, only to fault them in again.

    Batches of many shapes then leave holes that add up to hundreds of MB, so now and then all
    that is free is returned.
    """

    def __init__(self) -> None:
        self._libc, self._tidied = ctypes.CDLL(None), time.monotonic()
        if hasattr(self._libc, "mallopt"):
            trim_threshold, mmap_threshold = -1, -3
            self._libc.mallopt(trim_threshold, 256 * 2**20)
            self._libc.mallopt(mmap_threshold, 32 * 2**20)

    def tidy(self) -> None:
        if time.monotonic() - self._tidied > _TIDY_SECONDS:
            self.trim()

    def trim(self) -> None:
        if hasattr(self._libc, "malloc_trim"):
            self._libc.malloc_trim(0)
        self._tidied = time.monotonic()


_heap = cache(_Heap)
