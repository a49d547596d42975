"""A checksum manifest, to detect damage to a cache entry."""

import json
import time
import zlib
from pathlib import Path

MANIFEST = ".checksums"
# The timestamp resolution: a file that changes twice within one tick keeps its ctime.
_TICK_SECONDS = 2
# The folders that this process has verified, with their files' inodes, sizes and ctimes then.
_verified: dict[Path, list[tuple[Path, int, int, float]]] = {}


def write_manifest(folder: Path) -> None:
    (folder / MANIFEST).write_text(json.dumps(_checksums(folder)))


def is_intact(folder: Path) -> bool:
    """Whether the files match the manifest. They are read again only if their `stat` changes."""
    try:
        began, stats = time.time(), [(path, path.stat()) for path in _files(folder)]
        state = [(path, each.st_ino, each.st_size, each.st_ctime) for path, each in stats]
        if _verified.get(folder) == state:
            return True
        if json.loads((folder / MANIFEST).read_bytes()) != _checksums(folder):
            return False
    except (OSError, ValueError):
        return False
    if all(each.st_ctime < began - _TICK_SECONDS for _, each in stats):
        _verified[folder] = state
    return True


def _files(folder: Path) -> list[Path]:
    """Hidden files are left out: NFS and file browsers add their own."""
    return sorted(path for path in folder.rglob("[!.]*") if path.is_file())


def _checksums(folder: Path) -> dict[str, list[int]]:
    return {
        str(path.relative_to(folder)): [path.stat().st_size, _crc(path)] for path in _files(folder)
    }


def _crc(path: Path) -> int:
    """CRC-32 finds accidental damage, and is several times faster than SHA-256."""
    crc = 0
    with path.open("rb") as stream:
        while piece := stream.read(2**20):
            crc = zlib.crc32(piece, crc)
    return crc
