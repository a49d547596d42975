"""A folder that lives in memory, for simulated searches."""

import errno
from typing import Any

from trainables.storage.folder import Folder


class MemoryFolder(Folder):
    def __init__(self, root: dict[str, Any] | None = None, path: tuple[str, ...] = ()) -> None:
        """`root` maps a name to a file's bytes, or to such a dict for a folder."""
        self._root = {} if root is None else root
        self._path = path
        self.location = "/".join(("memory:", *path))

    def __truediv__(self, name: str) -> "MemoryFolder":
        return MemoryFolder(self._root, (*self._path, name))

    def names(self) -> list[str]:
        return sorted(name for name in self._entries(self._path) if not name.startswith("."))

    def has(self, name: str) -> bool:
        return name in self._entries(self._path)

    def read(self, name: str) -> bytes:
        content = self._entries(self._path).get(name)
        if not isinstance(content, bytes):
            raise FileNotFoundError(errno.ENOENT, "No such file", str(self / name))
        return content

    def write(self, name: str, content: bytes) -> None:
        entries = self._root
        for part in self._path:
            entries = entries.setdefault(part, {})
        entries[name] = content

    def delete(self) -> None:
        if self._path:
            self._entries(self._path[:-1]).pop(self._path[-1], None)
        else:
            self._root.clear()

    def _entries(self, path: tuple[str, ...]) -> dict[str, Any]:
        entries = self._root
        for part in path:
            entries = entries.get(part, {})
            if not isinstance(entries, dict):
                return {}
        return entries
