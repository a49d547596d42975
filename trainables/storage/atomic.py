"""Atomic writes to a disk: a hidden draft takes the target's place once it is complete."""

import os
import shutil
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

from trainables.system.signals import deferred_signals

# A folder counts as a model once it has one of these, so they arrive last and leave first.
_MODEL_MARKERS = ("model.json", "export.json")


@contextmanager
def replacing_file(path: Path) -> Iterator[IO[bytes]]:
    """A replaced file keeps its mode and owner. A link at `path` is replaced, and not followed."""
    with _draft_in(path.parent) as draft:
        with draft.open("xb") as stream:
            copy_permissions(path, stream.fileno())
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)


def copy_permissions(source: Path, target: Path | int) -> None:
    """Give `target` the mode and owner of `source`, as far as the file system lets this user."""
    with suppress(OSError):
        status = source.lstat()
        if stat.S_ISREG(status.st_mode):
            with suppress(OSError):
                os.chown(target, status.st_uid, status.st_gid)
            os.chmod(target, stat.S_IMODE(status.st_mode))  # noqa: PTH101 (it may be a descriptor)


@contextmanager
def draft_folder(parent: Path) -> Iterator[Path]:
    """An empty, hidden folder in `parent`. Unless the block renames it, it is removed."""
    with _draft_in(parent) as draft:
        draft.mkdir()
        yield draft


@contextmanager
def filling_folder(path: Path, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a draft, whose entries appear in the folder `path` only if the block succeeds.

    An existing folder stays where it is, since it may be a mount point or the working folder. It
    loses the `obsolete` entries and those that the draft has too, and keeps all others.
    """
    exists = path.is_dir()
    with draft_folder(path if exists else path.parent) as draft:
        yield draft
        if exists:
            _move_entries(draft, path, obsolete)
        else:
            draft.rename(path)


def _move_entries(draft: Path, folder: Path, obsolete: Iterable[str]) -> None:
    def in_order(names: Iterable[str]) -> list[str]:
        return sorted(names, key=_MODEL_MARKERS.__contains__)

    new = [entry.name for entry in draft.iterdir()]
    old = [name for name in {*new, *obsolete} if os.path.lexists(folder / name)]
    for name in new:
        if (draft / name).is_file():
            copy_permissions(folder / name, draft / name)
    with draft_folder(folder) as discarded:
        moves = [(folder / name, discarded / name) for name in reversed(in_order(old))]
        rename_all(moves + [(draft / name, folder / name) for name in in_order(new)])


def rename_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename each source to its target. If one fails, the earlier ones are undone."""
    with deferred_signals():
        for done, (source, target) in enumerate(moves):
            try:
                source.rename(target)
            except OSError:
                for origin, moved in reversed(moves[:done]):
                    moved.rename(origin)
                raise


@contextmanager
def _draft_in(parent: Path) -> Iterator[Path]:
    """A free name in `parent`. What is left under it is removed, as are folders made for it."""
    draft = parent / f".qatune-{uuid.uuid4().hex}"
    missing = list(takewhile(lambda folder: not folder.exists(), (parent, *parent.parents)))
    try:
        parent.mkdir(parents=True, exist_ok=True)
        yield draft
    finally:
        with suppress(OSError):
            if draft.is_dir():
                with deferred_signals():
                    shutil.rmtree(draft)
            else:
                draft.unlink(missing_ok=True)
            for folder in missing:
                folder.rmdir()  # fails unless it is empty
