"""Override a spec's values from outside its file: `--set dotted.key=value`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from search_spaces.distributions import KINDS
from search_spaces.errors import SpecError, suggest
from search_spaces.space import ONE_OF
from search_spaces.tree import Node, Place
from search_spaces.yaml_io import parse

Overrides = Mapping[str, Any] | Iterable[str | tuple[str, Node]]
# Whether a branch with this `name` has this dotted key.
Accepts = Callable[[Any, str], bool]


def read_overrides(overrides: Overrides) -> list[tuple[str, Node]]:
    """From `{key: value}`, or from "key=value" with the value in YAML."""
    if isinstance(overrides, Mapping):
        return [(key, Node.of(value, _place(key))) for key, value in overrides.items()]
    items = [overrides] if isinstance(overrides, str) else overrides
    return [_read(item) if isinstance(item, str) else item for item in items]


def _read(text: str) -> tuple[str, Node]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not all(key.split(".")):
        raise SpecError(f"--set {text}: expected dotted.key=value, such as train.lr=3e-4.")
    place = _place(key)
    # A path may hold " #" or ": ", which YAML would take for a comment or a mapping.
    if not value.startswith(("{", "[", '"', "'")) and (" #" in value or ": " in value):
        return key, Node(value, place)
    return key, parse(value, lambda _line: place)


def _place(key: str) -> Place:
    return Place(f"--set {key}", Path.cwd())


def apply(
    root: Node, key: str, value: Node, accepts: Accepts, exclusive: Sequence[Sequence[str]] = ()
) -> None:
    """Set `key`. Each group in `exclusive` is mutually exclusive: setting one removes the others.

    In a section with a `one_of`, `name` keeps the branches of that name, and any other key goes
    into each branch that `accepts` it. `one_of.0.key` addresses one branch.
    """
    *parents, last = key.split(".")
    parent = root
    for depth, part in enumerate(parents):
        parent = _child(parent, part, ".".join(parents[:depth]), value.place)
    if not isinstance(parent.value, dict):
        raise value.place.error(f"{'.'.join(parents)} holds no settings.")
    if last in KINDS:  # train.lr.log=[...] replaces the distribution
        parent.value = {}
    removed = {last, *(other for group in exclusive if last in group for other in group)}
    if last == ONE_OF or ONE_OF not in parent.value:
        _put(parent, last, value, removed)
    elif last == "name" and any("name" in branch.value for branch in _branches(parent)):
        _keep_named(parent, value)
    else:
        named = [(branch, branch.value.get("name")) for branch in _branches(parent)]
        accepting = [branch for branch, name in named if not name or accepts(name.value, key)]
        everywhere = len(accepting) in (0, len(named))
        _remove(parent, removed)
        for target in [parent] if everywhere else accepting:
            _put(target, last, value, removed)


def _child(parent: Node, part: str, path: str, place: Place) -> Node:
    if isinstance(parent.value, list):
        if not part.isdecimal() or int(part) >= len(parent.value):
            raise place.error(
                f"{path} is a list: give a position from 0 to {len(parent.value) - 1}."
            )
        return parent.value[int(part)]
    if not isinstance(parent.value, dict):
        raise place.error(f"{path} holds no settings.")
    if part not in parent.value or parent.value[part].value is None:
        parent.value[part] = Node({}, place)
    return parent.value[part]


def _branches(parent: Node) -> list[Node]:
    branches = parent.value[ONE_OF].value if ONE_OF in parent.value else []
    return [b for b in branches if isinstance(b.value, dict)] if isinstance(branches, list) else []


def _remove(parent: Node, keys: set[str]) -> None:
    parent.value = {key: node for key, node in parent.value.items() if key not in keys}
    for branch in _branches(parent):
        _remove(branch, keys)


def _put(parent: Node, key: str, value: Node, removed: set[str]) -> None:
    kept = {name: node for name, node in parent.value.items() if name == key or name not in removed}
    parent.value = kept | {key: value}


def _keep_named(parent: Node, name: Node) -> None:
    named = [(b, b.value["name"].plain()) for b in _branches(parent) if "name" in b.value]
    kept = [branch for branch, its_name in named if its_name == name.plain()]
    if not kept:
        names = [str(its_name) for _, its_name in named]
        raise name.place.error(f"no branch is named {name.plain()}. {suggest(name.plain(), names)}")
    parent.value[ONE_OF].value = kept
