"""Find a file again after the project that holds it was moved, renamed or copied."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from qa_models.data.files.local import split_member
from qa_models.dataset.sources import name_and_split

MAX_PATH_PARTS = 32  # trailing components that are tried


def exists(source: str) -> bool:
    """Whether the local source exists. It may end in `#MEMBER` or `:SPLIT`."""
    with suppress(OSError, ValueError):
        parts = (split_member(source), name_and_split(source))
        return any(Path(name).exists() for name, _ in parts)
    return False


def moved_paths(source: str, anchors: Iterable[Path]) -> list[str]:
    """Existing paths that may be the absolute `source` after a move, longest shared suffix first.

    An anchor is a folder that moved together with `source`. Each candidate joins an anchor, or one
    of its parents, to a suffix of `source`.
    """
    if not Path(source).is_absolute():
        return []
    parts = Path(os.path.normpath(source)).parts[1:][-MAX_PATH_PARTS:]
    folders = [folder for anchor in anchors for folder in (anchor, *anchor.parents)]
    paths = (str(folder.joinpath(*parts[n:])) for n in range(len(parts)) for folder in folders)
    return [path for path in dict.fromkeys(paths) if path != source and exists(path)]
