"""The one file that a command makes of a data file."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from qa_models.errors import InputError


def output_file(out: str | Path | None, data: str | Path) -> Path | None:
    target = None if out is None else Path(out).expanduser()
    if target and (target.is_dir() or target.resolve() == Path(data).expanduser().resolve()):
        raise InputError(f"{out}: is a folder or the data itself. Choose another --out.")
    return target


def write_output(target: Path, content: bytes) -> None:
    with replacing(target) as stream:
        stream.write(content)


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """What is written takes the place of `target` only once it is whole."""
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def writing_to(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror}).") from None
