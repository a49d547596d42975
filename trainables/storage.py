"""The one way that runs, checkpoints and models are written: whole files, atomically."""

import json
import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any


class Folder:
    """Offers only what an object store can do too: no append, and no rename for its callers."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        """What the folder holds, apart from hidden files such as unfinished writes."""
        try:
            return sorted(p.name for p in self.path.iterdir() if not p.name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def write(self, name: str, content: bytes) -> None:
        """A reader sees the old file or the new one, never a part."""
        self.path.mkdir(parents=True, exist_ok=True)
        draft = self.path / f".{name}.{uuid.uuid4().hex}"
        try:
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

    def write_json(self, name: str, value: Any, indent: int | None = 1) -> None:
        self.write(name, json.dumps(value, indent=indent, allow_nan=False).encode())

    def delete(self) -> None:
        """Remove the folder with all it holds, or the file of this name."""
        if self.path.is_dir():
            shutil.rmtree(self.path, ignore_errors=True)
        else:
            self.path.unlink(missing_ok=True)
