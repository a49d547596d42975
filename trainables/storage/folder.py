"""The storage interface, which a local disk, S3 and memory implement."""

import json
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any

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
        """Write atomically: a reader sees the old file or the new one, never a part."""

    @abstractmethod
    def delete(self) -> None:
        """Remove the folder with all it holds, or the file of this name."""

    def stamps(self, name: str) -> dict[str, Hashable]:
        """For each of `names()`, a value that changes when the file `name` in that folder does.

        It is None where only reading the file can tell.
        """
        return dict.fromkeys(self.names())

    def free_bytes(self) -> int | None:
        """The free space; None if it is unlimited or unknown."""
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
