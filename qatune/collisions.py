"""Detect a user's module that shadows one of qatune's packages.

Python would import it in place of ours. So this file imports none of those packages.
"""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

# A package is ours if it has this file and `_COMMON_FILES`. Its location proves nothing: Ray
# unpacks each package into a folder of its own.
_MARKERS = {
    "cluster": "versions.py",
    "trainables": "worker/tune_trainable.py",
    "qa_models": "reader.py",
    "search_spaces": "distributions.py",
}
_COMMON_FILES = ("__init__.py", "py.typed")


@cache
def refuse_collisions() -> None:
    """Raise an `ImportError` that names any shadowing module, without importing it."""
    faults = [
        f"{place} is in the way: Python imports it in place of qatune's own package `{name}`."
        for name in _MARKERS
        if (place := _shadowing_path(name))
    ]
    if faults:
        advice = (
            "qatune's names are fixed, so rename yours, or move it out of the script's folder, "
            "the working folder and PYTHONPATH."
        )
        raise ImportError("\n".join([*faults, advice]))


def _shadowing_path(name: str) -> Path | None:
    """The file or folder that `import name` finds, unless it is ours."""
    found = find_spec(name)
    if found is None:
        return None
    place = Path(next(iter(found.submodule_search_locations or ()), str(found.origin)))
    is_ours = all((place / file).is_file() for file in (_MARKERS[name], *_COMMON_FILES))
    # A place inside an archive does not exist as a path, and cannot be judged.
    return place.absolute() if place.exists() and not is_ours else None
