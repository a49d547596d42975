"""This machine's cache of prepared data. An entry is a folder that is named after its content."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from qa_models.errors import InputError


def cache_folder() -> Path:
    if chosen := os.environ.get("QATUNE_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qatune"


def cached(kind: str, key: list[Any], build: Callable[[Path], None]) -> Path:
    """The entry for `key`, which `build` fills if it is new."""
    entry = cache_folder() / f"{kind}-{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}"
    try:
        return _built(entry, build)
    except OSError as error:
        raise InputError(
            f"{entry.parent}: the cache cannot be written ({error.strerror}). "
            "Set QATUNE_CACHE to another folder."
        ) from error


def files_of(entry: Path) -> dict[str, bytes]:
    files = [path for path in entry.rglob("*") if path.is_file()]
    return {str(path.relative_to(entry)): path.read_bytes() for path in files}


def fetched(name: str, fetch: Callable[[], Mapping[str, bytes]] | None) -> Path:
    """The entry `name`, copied from another machine's `files_of` if this one lacks it."""

    def write(folder: Path) -> None:
        if fetch is None:
            raise FileNotFoundError(f"{cache_folder() / name}: the prepared data is gone.")
        for file, content in fetch().items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)

    return _built(cache_folder() / name, write)


def _built(entry: Path, build: Callable[[Path], None]) -> Path:
    """Of the processes that want an entry at the same time, one builds it and the others wait."""
    if entry.exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(entry.with_name(f".{entry.name}.lock")):
        if not entry.exists():
            draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=entry.parent))
            try:
                build(draft)
                draft.rename(entry)
            except OSError:
                if not entry.exists():  # if it does, a machine that shares the cache was faster
                    raise
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return entry
