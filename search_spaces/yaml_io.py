"""Reading and writing a spec's YAML.

Scalars follow YAML 1.2, where `3e-4` is a number and `no` is a word; PyYAML's own rules are 1.1's.
"""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from search_spaces.errors import SpecError, suggest
from search_spaces.tree import Node, Place

logger = logging.getLogger(f"qatune.{__name__}")

PRESETS = Path(__file__).parent / "presets"
MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # with aliases expanded

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
_INTEGER = re.compile(rf"[-+]?{_DIGITS}")
_FLOAT = re.compile(rf"[-+]?(?:{_DIGITS}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NO_BREAK = "\N{NO-BREAK SPACE}"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


def presets() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def load(source: str | Path) -> Node:
    """Read a spec file, or the preset of that name."""
    path, label = Path(source).expanduser(), str(source)
    logger.debug("Reading the spec %r.", label)
    if not path.is_file():
        if label not in presets():
            raise SpecError(f"{label}: is neither a file nor a preset. {suggest(label, presets())}")
        path, label = PRESETS / f"{label}.yaml", f"{label}.yaml"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SpecError(f"{label}: is over {MAX_BYTES // 2**20} MB, so it is not a spec.")
        content = path.read_bytes()
    except OSError as error:
        raise SpecError(f"{label}: cannot be read ({error.strerror}).") from None
    folder = path.absolute().parent
    return parse(content, lambda line: Place(f"{label}:{line}", folder))


def parse(text: str | bytes, place_of: Callable[[int], Place]) -> Node:
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _hint(text, str(error.problem))
        what = " ".join(filter(None, [error.context, error.problem]))
        raise place_of(line).error(f"is not valid YAML: {what}.{hint}") from None
    except yaml.YAMLError as error:
        cause = str(error).partition("\n")[0]
        raise place_of(1).error(f"is not UTF-8 text: {cause}.") from None
    except RecursionError:
        raise place_of(1).error(f"is nested more than {MAX_DEPTH} deep.") from None
    return Node(None, place_of(1)) if root is None else _Converter(place_of).convert(root, 0)


def _hint(text: str | bytes, problem: str) -> str:
    """For causes that are hard to see in the text, or in the parser's words."""
    if "'\\t'" in problem:
        return " Use spaces, not tabs."
    if "'`'" in problem:
        return " If it was copied with its ``` lines, remove those."
    lines = (text if isinstance(text, str) else text.decode(errors="replace")).splitlines()
    spaced = [number for number, line in enumerate(lines, 1) if _NO_BREAK in line]
    return f" Line {spaced[0]} has a no-break space: make it a plain one." if spaced else ""


class _Converter:
    def __init__(self, place_of: Callable[[int], Place]) -> None:
        self._place_of = place_of
        self._values = 0

    def convert(self, source: yaml.Node, depth: int) -> Node:
        place = self._place_of(source.start_mark.line + 1)
        self._values += 1
        if depth > MAX_DEPTH:
            raise place.error(f"is nested more than {MAX_DEPTH} deep.")
        if self._values > MAX_VALUES:
            raise place.error(f"holds more than {MAX_VALUES:,} values once aliases are expanded.")
        if isinstance(source, yaml.ScalarNode):
            return Node(source.value if source.style else _scalar(source.value), place)
        if isinstance(source, yaml.SequenceNode):
            return Node([self.convert(item, depth + 1) for item in source.value], place)
        return Node(self._mapping(source, depth), place)

    def _mapping(self, source: yaml.Node, depth: int) -> dict[str, Node]:
        children: dict[str, Node] = {}
        for key, value in source.value:
            place = self._place_of(key.start_mark.line + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise place.error("a key must be a plain word.")
            if _NO_BREAK in key.value:
                raise place.error("has a no-break space: make it a plain one.")
            if key.value in children:
                raise place.error(
                    f"{key.value} is given twice, here and at {children[key.value].place.label}. "
                    "Remove one."
                )
            children[key.value] = Node(self.convert(value, depth + 1).value, place)
        merged = children.pop("<<", None)
        for part in merged.value if merged and isinstance(merged.value, list) else [merged]:
            if part and not isinstance(part.value, dict):
                raise part.place.error("<< merges mappings only.")
            children = (part.value if part else {}) | children
        return children


def _scalar(text: str) -> Any:
    if len(text) < 100 and _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def as_number(value: Any) -> Any:
    """The number that a text spells. Anything else is returned as it is."""
    read = _scalar(value.strip()) if isinstance(value, str) else value
    return read if type(read) in (int, float) else value


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if isinstance(_scalar(text), str) and text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(plain: Any) -> str:
    """YAML that `parse` reads back unchanged."""
    return yaml.dump(plain, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
