"""A DataFrame or a `datasets` set as a spec's data source. It becomes a file in the cache."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qa_models.data.formats import in_memory, writers
from qa_models.data.schema import layouts
from qa_models.data.schema.columns import Columns
from qa_models.dataset import cache

TABLES = "tables"  # the name of the folder that holds such files, in the cache and in a run


def is_table(value: Any) -> bool:
    """Whether it is a DataFrame, a `datasets` set with or without splits, or a list of dicts."""
    if isinstance(value, list):
        return bool(value) and all(isinstance(row, Mapping) and not is_table(row) for row in value)
    parts = value.values() if isinstance(value, dict) and value else [value]
    return all(hasattr(part, "iloc") or hasattr(part, "column_names") for part in parts)


def store_table(rows: in_memory.Rows, label: str, columns: Columns) -> tuple[str, list[str]]:
    """The path of a file with the table's questions, and notes on them. Errors name `label`."""
    parsed = layouts.read_records(in_memory.records(rows, label), label, columns)
    content = writers.jsonl_with_columns(parsed.questions, columns)
    digest = hashlib.sha256(content).hexdigest()
    name = Path(TABLES, f"{digest[:12]}.jsonl")

    def write(entry: Path) -> None:
        (entry / TABLES).mkdir()
        (entry / name).write_bytes(content)

    return str(cache.cached("table", [digest], write) / name), parsed.notes


def is_stored_table(source: str) -> bool:
    path = Path(source)
    return path.parent.name == TABLES and path.parent.parent.parent == cache.cache_folder()
