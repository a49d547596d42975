"""Read JSON documents and JSON Lines."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qa_models.data.files import local


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def json_document(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    """The whole document as one record, with no place."""
    return iter([("", local.read_json(path, member))])


def json_lines(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    """Yield `(place, record)` for each line that is not blank."""
    with local.open_text(path, member) as text:
        for number, line in enumerate(local.read_lines(text, path, member), 1):
            if line.strip():
                yield f"line {number}", local.parse_json(line.strip(), path, number)
