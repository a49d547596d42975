"""The one way that runs, checkpoints and models are written: whole files, atomically."""

import json
import os
import shutil
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any

from qa_models.errors import InputError

Location = str | Path  # a path, or s3://BUCKET/PREFIX


class Folder(ABC):
    """Offers only what an object store can do too: no append and no rename. Raises `OSError`."""

    location: Location

    def __str__(self) -> str:
        return str(self.location)

    @abstractmethod
    def __truediv__(self, name: str) -> "Folder": ...

    @abstractmethod
    def names(self) -> list[str]:
        """What the folder holds, sorted, apart from hidden files such as unfinished writes."""

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """A reader sees the old file or the new one, never a part."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the folder with all it holds, or the file of this name."""

    def free_bytes(self) -> int | None:
        """None where there is no limit to know of."""
        return None

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write_json(self, name: str, value: Any, indent: int | None = 1) -> None:
        self.write(name, json.dumps(value, indent=indent, allow_nan=False).encode())

    def copy_to(self, target: "Folder") -> None:
        for name in self.names():
            if (self / name).names():
                (self / name).copy_to(target / name)
            else:
                with suppress(IsADirectoryError, FileNotFoundError):  # an empty folder
                    target.write(name, self.read(name))


def open_folder(location: Location) -> Folder:
    scheme, separator, rest = str(location).partition("://")
    if not separator:
        return LocalFolder(Path(location).expanduser().absolute())
    if scheme != "s3" or not rest.strip("/") or "@" in rest.partition("/")[0]:
        raise InputError(
            f"{scheme}://...: a run's place is a folder or s3://BUCKET/PREFIX, with any keys in "
            "the AWS_* variables."
        )
    from trainables.s3 import S3Folder

    return S3Folder(rest.strip("/"))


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
        draft = self.path / f".{name}.{uuid.uuid4().hex}"
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(self.path / name)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def delete(self) -> None:
        if self.path.is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)

    def free_bytes(self) -> int:
        existing = next(path for path in (self.path, *self.path.parents) if path.exists())
        return shutil.disk_usage(existing).free
