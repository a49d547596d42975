"""Open local files, plain or compressed, with size limits and errors that name the file."""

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

MAX_FILE_BYTES = 16 * 2**30  # on disk
MAX_DOCUMENT_BYTES = 2**30  # of one JSON document, line or workbook, after decompression
# Lines up to this length are read directly. Longer ones are first measured in constant memory.
_MAX_UNCHECKED_LINE_CHARACTERS = 2**24
_CHUNK_SIZE = 2**20
SAVE_AS_XLSX = 'Save it as an Excel workbook (.xlsx) without a password, or as "CSV UTF-8".'


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into an `InputError`."""
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path}: no such file.") from None
    except UnicodeDecodeError as error:
        before = error.object[max(0, error.start - 30) : error.start].decode(errors="ignore")
        raise InputError(
            f"{path}: is not UTF-8 or UTF-16 text: byte 0x{error.object[error.start]:02x} follows "
            f"{before!r}. It may be in a Windows code page, or binary. Save it as UTF-8 text "
            '(in Excel, as "CSV UTF-8").'
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: the archive is damaged or cut short ({error}).") from None
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror or error}).") from None


def split_member(source: str) -> tuple[str, str]:
    """Split `FILE#MEMBER`, which names a file in a zip or a sheet of a workbook."""
    if "#" not in source or Path(source).exists():
        return source, ""
    # Either part may have a "#" of its own, as in `book.xlsx#Batch #2`.
    splits = [(source[:n], source[n + 1 :]) for n, mark in enumerate(source) if mark == "#"]
    return next((each for each in reversed(splits) if Path(each[0]).is_file()), splits[-1])


@contextmanager
def open_bytes(path: Path, member: str = "") -> Iterator[io.BufferedReader]:
    """Open a plain or gzipped file, or `member` of a zip (its only file, if none is named)."""
    with translate_read_errors(path), ExitStack() as stack:
        check_file_size(path)
        stream: Any = stack.enter_context(path.open("rb"))
        magic = stream.peek(4)[:4]
        if magic[:2] == b"\x1f\x8b":
            stream = stack.enter_context(gzip.open(stream))
        elif magic == b"PK\x03\x04":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            try:
                stream = stack.enter_context(archive.open(_member(archive, path, member)))
            except RuntimeError as error:  # a password, or a kind of compression that Python lacks
                raise InputError(f"{path}: cannot be unpacked ({error}). Unzip it first.") from None
        yield stream


@contextmanager
def open_text(path: Path, member: str = "", newline: str | None = None) -> Iterator[IO[str]]:
    """As `open_bytes`, in any of Unicode's encodings. `newline` is as for `open`."""
    with open_bytes(path, member) as stream:
        yield io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)[:4]), newline=newline)


def read_up_to(stream: IO[str], count: int) -> str:
    """As `stream.read(count)`, which would reserve all that memory however short the text is."""
    chunks = []
    while count and (chunk := stream.read(min(count, _CHUNK_SIZE))):
        chunks.append(chunk)
        count -= len(chunk)
    return "".join(chunks)


def read_lines(stream: IO[str], path: Path, member: str) -> Iterator[str]:
    """Yield lines, refusing any over MAX_DOCUMENT_BYTES. `stream` is `open_text(path, member)`."""
    short = min(_MAX_UNCHECKED_LINE_CHARACTERS, MAX_DOCUMENT_BYTES)
    while line := stream.readline(short):
        if len(line) == short and not line.endswith("\n"):
            _check_line_lengths(path, member)
            yield line + stream.readline()
            yield from iter(stream.readline, "")
            return
        yield line


def _check_line_lengths(path: Path, member: str) -> None:
    length = 0  # of the line that the last chunk ended in
    with open_text(path, member) as text:
        while chunk := text.read(min(_CHUNK_SIZE, MAX_DOCUMENT_BYTES)):
            first_end = chunk.find("\n")
            length += len(chunk) if first_end < 0 else first_end
            if length > MAX_DOCUMENT_BYTES:
                raise _too_long_error(path)
            if first_end >= 0:
                length = len(chunk) - 1 - chunk.rfind("\n")


def check_document_size(path: Path, member: str = "") -> None:
    """Raise `InputError` if the content is over MAX_DOCUMENT_BYTES.

    A compressed file is decompressed only to count its bytes, and no further than the limit.
    """
    with open_bytes(path, member) as stream:
        if isinstance(stream, io.BufferedReader):
            size = path.stat().st_size
        else:
            size = 0
            while size <= MAX_DOCUMENT_BYTES and (chunk := stream.read(_CHUNK_SIZE)):
                size += len(chunk)
    if size > MAX_DOCUMENT_BYTES:
        raise _too_long_error(path)


def _too_long_error(path: Path) -> InputError:
    return InputError(
        f"{path}: a JSON document or a line may hold {MAX_DOCUMENT_BYTES / 2**30:g} GB. "
        "Save it as JSON Lines, a question a line, or as Parquet."
    )


def check_file_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_FILE_BYTES / 2**30:g} GB a file.")


def _member(archive: zipfile.ZipFile, path: Path, member: str) -> str:
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX/")]
    if member in names:
        return member
    if not member and len(names) == 1:
        return names[0]
    if {"xl/workbook.xml", "content.xml"} & set(names):
        raise InputError(f"{path}: is a workbook, but no plain .xlsx. {SAVE_AS_XLSX}")
    raise InputError(f"{path}: holds {', '.join(names)}. Name one of them, as {path.name}#NAME.")


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """Parse JSON, with errors that give the line. `first_line` is where `text` begins."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(
            f"{path}:{line}: is not JSON: {error.msg}, column {error.colno}."
        ) from None
    except RecursionError:
        raise InputError(f"{path}: the JSON is nested too deeply.") from None
    except ValueError as error:  # a number with thousands of digits
        raise InputError(f"{path}:{first_line}: is not usable JSON: {error}.") from None


def read_json(path: Path, member: str = "") -> Any:
    check_document_size(path, member)
    with open_text(path, member) as stream:
        return parse_json(stream.read(), path)


def file_digest(path: Path) -> str:
    with translate_read_errors(path), path.open("rb") as stream:
        check_file_size(path)
        return hashlib.file_digest(stream, "sha256").hexdigest()
