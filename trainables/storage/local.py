"""A folder on a disk."""

import shutil
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from trainables.storage.atomic import replacing_file
from trainables.storage.folder import Folder


class LocalFolder(Folder):
    def __init__(self, path: Path) -> None:
        self.location = self.path = path

    def __truediv__(self, name: str) -> "LocalFolder":
        return LocalFolder(self.path / name)

    def names(self) -> list[str]:
        try:
            return sorted(p.name for p in self.path.iterdir() if not p.name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with replacing_file(self.path / name) as stream:
                stream.write(content)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None

    def delete(self) -> None:
        if self.path.is_dir() and not self.path.is_symlink():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def stamps(self, name: str) -> dict[str, Hashable]:
        found = super().stamps(name)
        for folder in found:
            with suppress(OSError):
                file = (self.path / folder / name).stat()
                found[folder] = file.st_ino, file.st_size, file.st_mtime_ns
        return found

    def free_bytes(self) -> int:
        existing = next(path for path in (self.path, *self.path.parents) if path.exists())
        return shutil.disk_usage(existing).free
