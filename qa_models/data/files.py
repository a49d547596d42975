"""Opening users' files, plain or compressed, with errors that name them."""

import gzip
import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from qa_models.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into an `InputError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: the archive is damaged or cut short ({error}).") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None


@contextmanager
def open_text(path: Path, member: str = "") -> Iterator[IO[str]]:
    """Open a plain or gzipped file, or `member` of a zip (its only file, if none is named)."""
    with reading(path), ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        magic = stream.peek(4)[:4]
        if magic[:2] == b"\x1f\x8b":
            stream = stack.enter_context(gzip.open(stream))
        elif magic == b"PK\x03\x04":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            stream = stack.enter_context(archive.open(_member(archive, path, member)))
        yield stack.enter_context(io.TextIOWrapper(stream, encoding="utf-8-sig", newline="\n"))


def _member(archive: zipfile.ZipFile, path: Path, member: str) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if member in names:
        return member
    if not member and len(names) == 1:
        return names[0]
    raise InputError(f"{path}: holds {', '.join(names)}. Name one of them, as {path.name}#NAME.")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(
            f"{path}:{line}: is not JSON: {error.msg}, column {error.colno}."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None


def read_json(path: Path) -> Any:
    with open_text(path) as stream:
        return parse_json(stream.read(), path)


def file_digest(path: Path) -> str:
    with reading(path), path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
