"""A spec as a tree in which every value remembers where it was written."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.errors import SpecError


@dataclass(frozen=True)
class Place:
    """The source location of a value, for error messages and relative paths."""

    label: str  # "search.yaml:14" or "--set train.lr"
    folder: Path  # the base of relative paths written here

    def error(self, message: str) -> SpecError:
        return SpecError(f"{self.label}: {message}")


@dataclass
class Node:
    value: Any  # a scalar, a list of nodes, or a dict of nodes
    place: Place

    @classmethod
    def of(cls, plain: Any, place: Place) -> "Node":
        if isinstance(plain, dict):
            return cls({str(key): cls.of(value, place) for key, value in plain.items()}, place)
        if isinstance(plain, list | tuple):
            return cls([cls.of(value, place) for value in plain], place)
        return cls(str(plain) if isinstance(plain, Path) else plain, place)

    def rename(self, texts: Mapping[str, str]) -> None:
        """Replace string values in place, as `renamed` does, keeping their source locations."""
        if isinstance(self.value, str):
            self.value = texts.get(self.value, self.value)
        elif isinstance(self.value, dict | list):
            for child in self.value.values() if isinstance(self.value, dict) else self.value:
                child.rename(texts)

    def plain(self) -> Any:
        """The tree as ordinary dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value

    def nearest(self, path: tuple[str | int, ...]) -> "Node":
        """The node at `path`, or the last one on the way to it."""
        node = self
        for key in path:
            children = dict(enumerate(node.value)) if isinstance(node.value, list) else node.value
            if not isinstance(children, dict) or key not in children:
                break
            node = children[key]
        return node


def renamed(plain: Any, texts: Mapping[str, str]) -> Any:
    """A copy of a plain tree, with each string value that is a key of `texts` replaced."""
    if isinstance(plain, dict):
        return {key: renamed(value, texts) for key, value in plain.items()}
    if isinstance(plain, list):
        return [renamed(value, texts) for value in plain]
    return texts.get(plain, plain) if isinstance(plain, str) else plain


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested dicts as one, with dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def nest(flat: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for dotted, value in flat.items():
        *parents, key = dotted.split(".")
        mapping = tree
        for parent in parents:
            mapping = mapping.setdefault(parent, {})
        mapping[key] = value
    return tree
