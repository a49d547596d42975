"""Import users' own readers, and tell worker processes where their code is.

A reader is named as `module:Class`, or by an entry point in the group `qatune.readers`.
"""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from qa_models.errors import InputError

_ENTRY_POINT_GROUP = "qatune.readers"
_READERS_VARIABLE = "QATUNE_READERS"
_imported: dict[str, tuple[str, list[Path]]] = {}  # for each name: module:Class, and its package
_folders: list[Path] = []  # where the user's code is looked for


@cache
def entry_points() -> dict[str, str]:
    """Maps reader names to `module:Class`. A worker gets the driver's, by a variable."""
    installed = {
        point.name: point.value for point in metadata.entry_points(group=_ENTRY_POINT_GROUP)
    }
    return installed | _from_driver()["names"]


def look_for_code_in(folder: Path) -> None:
    """Add `folder` to the end of `sys.path`, where a stray file cannot shadow a library."""
    if _is_run(folder):
        return
    if folder not in _folders:
        _folders.append(folder)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _is_run(folder: Path) -> bool:
    """Whether `folder` is a run. A run may come from anyone, so no code is imported from one."""
    for name in ("run.json", "run.backup.json"):
        with suppress(OSError, ValueError, TypeError):
            if {"format", "spec"} <= set(json.loads((folder / name).read_bytes())):
                return True
    return False


def import_reader(name: str) -> Any:
    """Import the class that `name` refers to, and record where its code is."""
    target = entry_points().get(name, name)
    module, _, attribute = target.partition(":")
    top_name = module.partition(".")[0]
    for folder in (Path.cwd(), *map(Path, _from_driver()["folders"])):
        look_for_code_in(folder)
    try:
        found = getattr(import_module(module), attribute)
    except Exception as error:  # the user's module may raise anything
        if shadowed := _shadowed(top_name):
            raise InputError(
                f"{name} cannot be imported, since `{top_name}` is already the name of a package "
                f"of qatune or of another library. Rename {shadowed}."
            ) from error
        raise InputError(
            f"{name} cannot be imported ({type(error).__name__}: {error}). Install its package, "
            "or have it on PYTHONPATH or in the working folder, unless that is a run."
        ) from error
    top = sys.modules[top_name]
    places = getattr(top, "__path__", None) or filter(None, [getattr(top, "__file__", None)])
    _imported[name] = target, [Path(place).absolute() for place in places]
    return found


def code_paths(readers: Iterable[str]) -> list[Path]:
    """The top-level packages, or single modules, of those of `readers` that are the user's."""
    return sorted({path for name in _imported.keys() & readers for path in _imported[name][1]})


def worker_variables() -> dict[str, str]:
    """Environment variables that let another process import the same readers."""
    names = {name: target for name, (target, _) in _imported.items() if name != target}
    folders = [str(path.parent) for path in code_paths(_imported)]
    return (
        {_READERS_VARIABLE: json.dumps({"names": names, "folders": folders})} if _imported else {}
    )


def _shadowed(name: str) -> Path | None:
    """The user's module or package `name`, if this process has imported another of that name."""
    imported = getattr(sys.modules.get(name), "__file__", None)
    found = PathFinder.find_spec(name, [*map(str, _folders)])
    if not (imported and found and found.origin) or Path(found.origin).samefile(imported):
        return None
    return Path(found.origin).parent if found.submodule_search_locations else Path(found.origin)


def _from_driver() -> dict[str, Any]:
    return json.loads(os.environ.get(_READERS_VARIABLE) or '{"names": {}, "folders": []}')
