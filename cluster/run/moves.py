"""Find a run's local data and base models again after its project was moved or copied.

A run stores the absolute paths that it began with. Another path replaces one only if its content
matches the stored fingerprint, so a run from elsewhere cannot make qatune train on or upload an
unrelated file.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cluster.run import inputs
from cluster.run.record import RunInfo, RunRecord, open_run_folder, read_info, search_roots
from cluster.run.upgrade.data import has_format1_fingerprint
from cluster.run.upgrade.records import next_spec_changes
from cluster.spec.spec import Spec, SpecSource, load_spec
from qa_models.data.files import base_models
from qa_models.data.tokenization.vectors import vectors_fingerprint
from qa_models.dataset.fingerprints import fingerprint
from qa_models.dataset.relocation import exists, moved_paths
from qa_models.dataset.sources import as_list, one_or_list
from qa_models.errors import InputError
from search_spaces import yaml_io
from search_spaces.overrides import Overrides, read_overrides
from search_spaces.tree import renamed

_ROLES = ("train", "validation", "test", "vectors")
_MODEL = "model "  # the prefix of a base model's key in `RunInfo.fingerprints`


def locate_starts(record: RunRecord) -> None:
    """Map the run's stored names of saved models and encoders to where those are now."""
    for name, digest in _base_model_digests(record.info).items():
        if found := _find(name, search_roots(record.folder), partial(_is_base_model, {digest})):
            base_models.use_copy(name, Path(found))
    inputs.use_shipped_starts(record.folder)


def locate_data(record: RunRecord) -> dict[str, Any]:
    """Overrides that point the run's data to where it is now, or to the run's own copies."""
    info, roots = record.info, search_roots(record.folder)
    located: dict[str, Any] = dict(inputs.shipped(record.folder))
    for role in _ROLES:
        listed, key = as_list(info.spec["data"].get(role)), f"data.{role}"
        if key not in located and (moves := _find_data(info, role, listed, roots)):
            located[key] = one_or_list([moves.get(source, source) for source in listed])
    return located


def _find_data(info: RunInfo, role: str, listed: list[str], roots: list[Path]) -> dict[str, str]:
    """Map the sources of a role that have moved to their new locations."""
    if len(listed) == 1:
        found = _find(listed[0], roots, partial(_is_data, info, role))
        return {listed[0]: found} if found else {}
    # A list has one fingerprint, so each missing source gets one guess.
    moves = {s: new[0] for s in listed if not exists(s) and (new := moved_paths(s, roots))}
    with suppress(InputError, OSError):
        if moves and _is_data(info, role, [moves.get(source, source) for source in listed]):
            return moves
    return {}


def refuse_lost_data(record: RunRecord, spec: Spec) -> None:
    """Raise if a source is gone and the file at its likely new location has other content."""
    named = [(role, source) for role, listed in spec.data.paths().items() for source in listed]
    for role, source in named:
        if not exists(source) and (others := moved_paths(source, search_roots(record.folder))):
            raise InputError(
                f"{record.folder}: data.{role} ({source}) is gone, and {others[0]} has changed "
                "since the search began, or is another file. Put the original back, or give its "
                f"place with --set data.{role}=PATH."
            )


def under_stored_names(record: RunRecord, spec: Spec) -> dict[str, Any]:
    """The plain spec, with each moved model and earlier run renamed to the path the run stored."""
    plain, stored, names = spec.plain(), _base_model_digests(record.info), dict[str, str]()
    given = set(_paths(plain))
    for old in set(_paths(record.info.spec)) - given - stored.keys():
        names |= dict.fromkeys(
            given.intersection(moved_paths(old, search_roots(record.folder))), old
        )
    unnamed = {name: digest for name, digest in stored.items() if name not in given}
    for new in sorted(inputs.local_starts(spec).keys() - stored.keys()):
        if not unnamed:
            break
        digest = base_models.base_model_digest(new)
        if same := min((name for name in unnamed if unnamed[name] == digest), default=None):
            names[new] = same
            del unnamed[same]
            base_models.use_copy(same, Path(new))
    return renamed(plain, names)


def start_names(earlier: RunInfo, later: RunInfo) -> dict[str, str]:
    """Map an earlier run's names of base models to a later run's, where the content is equal."""
    ours = _base_model_digests(later)
    names = {digest: name for name, digest in ours.items()}
    theirs = _base_model_digests(earlier).items()
    return {name: names[digest] for name, digest in theirs if name not in ours and digest in names}


def open_spec(source: SpecSource, overrides: Overrides = ()) -> Spec:
    """Load a user's spec. In one that a run wrote, such as `next.yaml`, follow moved paths."""
    base_models.forget_copies()  # those belong to a run that was opened earlier
    if isinstance(source, dict):
        return load_spec(source, overrides, moved=_moved_paths(source, Path.cwd()))
    path, plain = Path(source).expanduser().absolute(), yaml_io.load(source).plain()
    upgrade = next_spec_changes(path.read_bytes(), plain) if path.is_file() else {}
    changes = [*read_overrides(upgrade), *read_overrides(overrides)]
    return load_spec(source, changes, moved=_moved_paths(plain, path.parent))


def _moved_paths(plain: Any, folder: Path) -> dict[str, str]:
    """Map each missing path to its new location, for a spec inside or based on a run."""
    if not isinstance(plain, dict):
        return {}
    search, data = (plain.get(key) for key in ("search", "data"))
    search, data = (section if isinstance(section, dict) else {} for section in (search, data))
    home = next(map(str, filter(_is_run, (folder, folder.parent))), None)
    earlier, found = search.get("start_from"), dict[str, str | None]()
    if isinstance(earlier, str) and Path(earlier).is_absolute():
        if not exists(earlier):
            found[earlier] = home or _find(earlier, [folder], _is_run)
        home = home or found.get(earlier, earlier)
    gone = [path for path in _paths(plain, ()) if not exists(path)]
    if not (home and gone and _is_run(home)):
        return {}
    run = open_run_folder(home)
    info, roots = read_info(run), search_roots(run)
    for path in (path for path in gone if path not in found):
        if roles := [role for role in _ROLES if path in as_list(data.get(role))]:
            found |= _find_data(info, roles[0], as_list(data[roles[0]]), roots)
        elif path in _paths([search.get("learn_from")], ()):
            found[path] = _find(path, roots, _is_run)
        else:
            found[path] = _find(
                path, roots, partial(_is_base_model, {*_base_model_digests(info).values()})
            )
    return {old: new for old, new in found.items() if new}


def _find(source: str, roots: list[Path], matches: Callable[[str], bool]) -> str | None:
    """The new location of `source`, or None if it has not moved or cannot be found."""
    others = moved_paths(source, roots)
    for path in [source, *others] if others and exists(source) else others:
        with suppress(InputError, OSError):
            if matches(path):
                return None if path == source else path
    return None


def _is_data(info: RunInfo, role: str, source: str | list[str]) -> bool:
    recorded, data = info.fingerprints.get(role), info.spec["data"]
    if not recorded:
        return False
    if isinstance(source, list):
        return recorded == fingerprint(source, role, data["columns"])
    if role == "vectors":
        return recorded == vectors_fingerprint(source)
    if recorded == fingerprint(source, role, data["columns"]):
        return True
    return has_format1_fingerprint(info, role, source)


def _is_base_model(digests: set[str], path: str) -> bool:
    return Path(path).is_dir() and base_models.folder_digest(Path(path)) in digests


def _is_run(path: str | Path) -> bool:
    return exists(str(Path(path, "run.json")))


def _base_model_digests(info: RunInfo) -> dict[str, str]:
    """The digest of each local base model that the run's spec names, by its path."""
    keys = {name: _MODEL + name for name in _paths(info.spec)}
    return {name: info.fingerprints[key] for name, key in keys.items() if key in info.fingerprints}


def _paths(tree: Any, skipped: tuple[str, ...] = ("data", "name")) -> Iterator[str]:
    """The absolute paths in a plain spec, outside its `skipped` sections."""
    if isinstance(tree, dict):
        tree = [child for key, child in tree.items() if key not in skipped]
    if isinstance(tree, list):
        for child in tree:
            yield from _paths(child, ())
    elif isinstance(tree, str) and Path(tree).is_absolute():
        yield tree
