"""Check whether an output would replace an input, under any name or link."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING

from cluster.run.links import RUN_ENTRIES, RUN_JSON_FILES
from cluster.run.record import RunRecord, search_roots
from qa_models.data.files.base_models import COPIED_PATTERNS
from qa_models.data.files.shards import is_shard
from qa_models.data.formats.own_files import is_answers
from qa_models.dataset.relocation import exists, moved_paths
from qa_models.dataset.sources import as_list
from qatune.io.outputs.kinds import MODEL, is_model

if TYPE_CHECKING:  # it imports torch, which reading a run must not
    from cluster.spec.spec import Spec


def spec_inputs(source: object, spec: "Spec") -> list[object]:
    """A spec's file, and the data, vectors and models that it names."""
    return [source, *spec.data.all_paths(), *spec.starts(), spec.search.start_from]


def run_inputs(record: RunRecord) -> list[object]:
    """A run's folder, and its data and vectors, also where a move of the project may have put them.

    Their content is not compared with the run's fingerprints: edited data is still the user's.
    """
    data, roots = record.info.spec["data"], search_roots(record.folder)
    sources = map(data.get, ("train", "validation", "test", "vectors"))
    found: list[object] = [record.folder.location]
    for source in (source for setting in sources for source in as_list(setting)):
        moved = moved_paths(source, roots)
        if exists(source):  # then a folder that only shares its name is not worth searching
            moved = [path for path in moved if not Path(path).is_dir()]
        found += [source, *moved]
    return found


def local_paths(sources: Iterable[object]) -> Iterator[Path]:
    """The file or folder of each source that has one, without its `#MEMBER` or `:SPLIT`."""
    for source in sources:
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            # A member's name may have a "#" too, so each one is tried as the separator.
            files = [name[:n] for n in reversed(range(len(name))) if name[n] == "#"]
            names = (name, *files, re.sub(r":\w+$", "", name))
            paths = (Path(each).expanduser() for each in names if each)
            if found := next(filter(os.path.exists, paths), None):
                yield found


def is_run(folder: Path) -> bool:
    return (folder / "run.backup.json").is_file() or (
        (folder / "run.json").is_file() and (folder / "trials").is_dir()
    )


def data_folder_of(path: Path, sources: Iterable[Path]) -> Path | None:
    """The folder among `sources` that reads a file at `path` as part of its data, if any."""
    folders = (source for source in sources if not (is_model(source) or is_run(source)))
    return next((folder for folder in folders if is_shard(folder, path, is_answers)), None)


def holds(source: Path, target: Path) -> bool:
    """Whether the existing `target` is `source`, or anything in it, or a link to one of those."""
    status = target.stat()
    for path in _contents(source):
        with suppress(OSError):  # a broken link, or a checkpoint that was deleted just now
            if os.path.samestat(status, path.stat()):
                return True
    return False


def _contents(source: Path) -> Iterator[Path]:
    """Of a run, only its own files count, and not what a user keeps beside them."""
    yield source
    for folder, folders, files in os.walk(source):
        if folder == str(source) and is_run(source):
            folders[:], files = ([*filter(RUN_ENTRIES.fullmatch, n)] for n in (folders, files))
        yield from (Path(folder, name) for name in (*folders, *files))


def owner(target: Path) -> Path | None:
    """The model or the run that the existing `target` is a part of, if any."""
    for path in (target.absolute(), target.resolve()):
        if path.is_file() and is_model(path.parent):
            return path.parent
        for inner in (path, *path.parents):
            if RUN_ENTRIES.fullmatch(inner.name) and is_run(inner.parent):
                return inner.parent
    return None


def reader_of(target: Path) -> Path | None:
    """The model or the run that would take `target`, which need not exist, for a part of itself."""
    patterns = (*MODEL.entries, *COPIED_PATTERNS, "spec.yaml")
    for path in map(Path, (os.path.abspath(target), os.path.realpath(target))):  # noqa: PTH100
        for inner in (path, *path.parents):
            name = inner.name.lower()
            if any(fnmatchcase(name, each) for each in patterns) and is_model(inner.parent):
                return inner.parent
            if name.endswith(".json"):
                is_reserved = name in RUN_JSON_FILES
            else:  # a user may keep files in a run's best model, as in any other
                is_in_best = name.startswith("best") and inner != path and is_model(inner)
                is_reserved = bool(RUN_ENTRIES.fullmatch(name)) and not is_in_best
            if is_reserved and is_run(inner.parent):
                return inner.parent
    return None
