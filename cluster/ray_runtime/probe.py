"""The preflight probe that runs on each node. It imports little, so that it answers quickly."""

import os
import subprocess
import uuid
from dataclasses import dataclass

from cluster import versions
from trainables.storage import LocalFolder, open_folder
from trainables.system.secrets import redacted


@dataclass(frozen=True)
class ProbeResult:
    versions: dict[str, str | None]
    fault: str  # what is wrong with the storage or the cache; empty if nothing
    cache_free: int
    cache_entries: list[str]
    gpu_mb: int = 0  # the memory of its smallest GPU; 0 if that is not known


def probe(marker: tuple[str, str] | None) -> ProbeResult:
    """Inspect this node. `marker` is a folder of the run, and a file that the driver put there."""
    found = {name: versions.installed(name) for name in versions.ON_NODES}
    if not all(found.values()):
        return ProbeResult(found, "", 0, [])
    from qa_models.dataset.cache import cache_folder

    for extra in ("transformers", "sentencepiece", "protobuf"):
        found[extra] = versions.installed(extra)
    cache = LocalFolder(cache_folder())
    fault = (_storage_fault(*marker) if marker else "") or _cache_fault(cache)
    return ProbeResult(found, redacted(fault), cache.free_bytes(), cache.names(), _gpu_mb())


def _gpu_mb() -> int:
    """Ray does not say, and gives an A100 of 40 GB the same name as one of 80."""
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    try:
        return min(map(int, subprocess.check_output(query, timeout=30).split()))
    except (OSError, ValueError, subprocess.SubprocessError):
        return 0


def _storage_fault(location: str, file: str) -> str:
    try:
        folder = open_folder(location)
        if not folder.has(file):
            return "cannot see the run. Its folder must be shared by all nodes, or be on S3"
        name = f".probe-{uuid.uuid4().hex}"
        folder.write(name, b"")
        (folder / name).delete()
    except OSError as error:
        return f"cannot reach the run ({error.strerror})"
    except ImportError as error:
        return f"has no {error.name}, which it needs to reach the run. Install it there"
    return ""


def _cache_fault(cache: LocalFolder) -> str:
    existing = next(path for path in (cache.path, *cache.path.parents) if path.exists())
    if existing.is_dir() and os.access(existing, os.W_OK):
        return ""
    return f"cannot write the data to its cache, {cache}. Set QATUNE_CACHE on that node"
