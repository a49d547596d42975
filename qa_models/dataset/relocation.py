"""Where a file may be found after the project that holds it was moved, renamed or copied."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from qa_models.data.files.local import split_member
from qa_models.dataset.sources import name_and_split

MAX_PATH_PARTS = 32  # of a path's last parts that are tried


def exists(source: str) -> bool:
    """`source` may end in `#MEMBER` or `:SPLIT`."""
    with suppress(OSError, ValueError):
        parts = (split_member(source), name_and_split(source))
        return any(Path(name).exists() for name, _ in parts)
    return False


def moved_paths(source: str, anchors: Iterable[Path]) -> list[str]:
    """Other paths that exist, end as the absolute `source` does, and begin at or above an anchor.

    An anchor is a folder that moved together with `source`. The longest common ending comes first.
    """
    if not Path(source).is_absolute():
        return []
    parts = Path(os.path.normpath(source)).parts[1:][-MAX_PATH_PARTS:]
    folders = [folder for anchor in anchors for folder in (anchor, *anchor.parents)]
    paths = (str(folder.joinpath(*parts[n:])) for n in range(len(parts)) for folder in folders)
    return [path for path in dict.fromkeys(paths) if path != source and exists(path)]
