"""The local cache of prepared data. Each entry is a folder named by a hash of its inputs."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qa_models.dataset import checksums
from qa_models.dataset.file_lock import file_lock
from qa_models.errors import InputError

logger = logging.getLogger(f"qatune.{__name__}")


def cache_folder() -> Path:
    if chosen := os.environ.get("QATUNE_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qatune"


def entry_name(kind: str, key: list[Any]) -> str:
    return f"{kind}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}"


def cached(kind: str, key: list[Any], build: Callable[[Path], None]) -> Path:
    """The entry for `key`, which `build` fills if it is new or damaged."""
    entry = cache_folder() / entry_name(kind, key)
    try:
        return _get_or_build(entry, build)
    except OSError as error:
        raise InputError(
            f"{entry.parent}: the cache cannot be written ({error.strerror}). "
            "Set QATUNE_CACHE to another folder."
        ) from error


def entry_files(entry: Path) -> dict[str, bytes]:
    """An entry's files by relative path, to send to another node."""
    files = [path for path in entry.rglob("*") if path.is_file()]
    return {str(path.relative_to(entry)): path.read_bytes() for path in files}


def fetch_entry(name: str, fetch: Callable[[], Mapping[str, bytes]] | None) -> Path:
    """The entry `name`. If it is missing or damaged here, `fetch` gets the driver's files."""

    def write(folder: Path) -> None:
        if fetch is None:
            raise FileNotFoundError(
                f"{cache_folder() / name}: the prepared data is gone or damaged. Give the command "
                "again, or `qatune resume` a search, to prepare it anew."
            )
        for file, content in fetch().items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
        if not checksums.is_intact(folder):
            raise OSError(f"{name}: the driver's copy of the prepared data is damaged. Resume.")

    return _get_or_build(cache_folder() / name, write)


def _get_or_build(entry: Path, build: Callable[[Path], None]) -> Path:
    """Build the entry atomically, unless it is intact. Concurrent callers wait for one builder.

    On a file system without locks each builds its own, and the first to finish is kept.
    """
    if checksums.is_intact(entry):
        logger.debug("Cache hit: %s", entry)
        return entry
    logger.debug("Cache miss: %s", entry)
    with file_lock(entry.with_name(f".{entry.name}.lock"), wait=True):
        if checksums.is_intact(entry):
            return entry
        scratch = Path(tempfile.mkdtemp(prefix=".draft-", dir=entry.parent))
        try:
            (draft := scratch / "new").mkdir(0o700)
            build(draft)
            checksums.write_manifest(draft)
            if entry.exists() and not checksums.is_intact(entry):
                with suppress(FileNotFoundError):
                    entry.rename(scratch / "damaged")
            draft.rename(entry)
        except OSError:
            if not checksums.is_intact(entry):  # if it is, another process was faster
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return entry
