"""What preflight asks of a node. It runs there, and imports little, so that it answers at once."""

import os
import uuid
from dataclasses import dataclass

from cluster import versions
from trainables.storage import LocalFolder, open_folder
from trainables.system.secrets import redacted


@dataclass(frozen=True)
class Findings:
    versions: dict[str, str | None]
    fault: str  # with the storage or the cache
    cache_free: int
    cache_entries: list[str]


def probe(landmark: tuple[str, str] | None) -> Findings:
    """`landmark` is a folder of the run, and a file that the driver has written into it."""
    found = {name: versions.installed(name) for name in versions.ON_NODES}
    if not all(found.values()):
        return Findings(found, "", 0, [])
    from qa_models.dataset.cache import cache_folder

    for extra in ("transformers", "sentencepiece", "protobuf"):
        found[extra] = versions.installed(extra)
    cache = LocalFolder(cache_folder())
    fault = (_storage_fault(*landmark) if landmark else "") or _cache_fault(cache)
    return Findings(found, redacted(fault), cache.free_bytes(), cache.names())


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
    return ""


def _cache_fault(cache: LocalFolder) -> str:
    existing = next(path for path in (cache.path, *cache.path.parents) if path.exists())
    if existing.is_dir() and os.access(existing, os.W_OK):
        return ""
    return f"cannot write the data to its cache, {cache}. Set QATUNE_CACHE on that node"
