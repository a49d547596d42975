"""The addresses of Jobs APIs that this user has given on this machine: a small file for each."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from trainables.storage import LocalFolder

_given_to_this_process: set[str] = set()


def add(address: str) -> None:
    """Remember an address. If the home folder is read-only, only this process remembers it."""
    _given_to_this_process.add(_name(address))
    with suppress(OSError, RuntimeError):
        if not _folder().has(_name(address)):
            _folder().write(_name(address), f"{address}\n".encode())


def has(address: str) -> bool:
    name = _name(address)
    if name in (*_given_to_this_process, _name(os.environ.get("RAY_API_SERVER_ADDRESS", ""))):
        return True
    with suppress(OSError, RuntimeError):
        return _folder().has(name)
    return False


def _name(address: str) -> str:
    return hashlib.sha256(address.rstrip("/").encode(errors="replace")).hexdigest()


def _folder() -> LocalFolder:
    """Not in the cache, which may be deleted, or shared with other users."""
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return LocalFolder(Path(state) / "qatune" / "addresses")
