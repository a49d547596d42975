"""A checksum that tells a JSON file as qatune wrote it from a user's file of the same layout.

JSON has no comments, and a further key would reach whatever reads the file. So the checksum is
trailing whitespace on the last line: a CRC-32, with a space for each 0 and a tab for each 1.
"""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

_BITS = 32
_CHUNK_BYTES = 2**20


def with_checksum(pieces: Iterable[bytes], kind: str) -> Iterator[bytes]:
    """The pieces, then their checksum and a newline. `kind` says which command wrote them."""
    crc = zlib.crc32(kind.encode())
    for piece in pieces:
        crc = zlib.crc32(piece, crc)
        yield piece
    yield _ending(crc)


def has_checksum(path: Path, kind: str) -> bool:
    left, crc = path.stat().st_size - len(_ending(0)), zlib.crc32(kind.encode())
    with path.open("rb") as stream:
        stream.seek(max(left, 0))
        if (ending := stream.read()).strip():
            return False
        stream.seek(0)
        while left > 0 and (chunk := stream.read(min(left, _CHUNK_BYTES))):
            crc, left = zlib.crc32(chunk, crc), left - len(chunk)
    return ending == _ending(crc)


def _ending(crc: int) -> bytes:
    return f"{crc:0{_BITS}b}\n".replace("0", " ").replace("1", "\t").encode()
