"""Reading the one data file or table that a call is given."""

import os
from collections.abc import Mapping
from pathlib import Path

from qa_models.data.formats import in_memory
from qa_models.data.schema import columns as naming
from qa_models.data.schema import layouts
from qa_models.data.schema.rows import ParsedSource
from qa_models.dataset.sources import in_language, read_source
from qa_models.errors import InputError
from qa_models.scoring import languages

Data = str | Path | in_memory.Rows


def data_name(data: Data) -> str:
    return str(data) if isinstance(data, str | os.PathLike) else "data"


def read_data(
    data: Data,
    role: str,
    columns: Mapping[str, str] | None,
    language: str | None = None,
    read: layouts.RecordReader = layouts.read_records,
) -> ParsedSource:
    """Parse a file or a table. Unlike a spec's `columns`, all of these must be in `data`."""
    try:
        names = naming.check_columns(columns or {})
    except ValueError as error:
        raise InputError(f"--column {error}.") from None
    try:
        code = languages.language_code(language) if language else None
    except ValueError as error:
        raise InputError(f"--language {error}.") from None
    name = data_name(data)
    if isinstance(data, str | os.PathLike):
        parsed = read_source(name, role, names, code, read)
    else:
        parsed = in_language(read(in_memory.records(data, name), name, names), code)
    if parsed.absent:
        raise naming.missing_columns_error(name, parsed.absent, parsed.names, names)
    return parsed
