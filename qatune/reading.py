"""Reading the one data file that a command is given."""

from collections.abc import Mapping
from pathlib import Path

from qa_models.data import columns as naming
from qa_models.data import languages
from qa_models.data.rows import Reading
from qa_models.data.sources import read_source
from qa_models.errors import InputError


def read_data(
    data: str | Path, role: str, columns: Mapping[str, str] | None, language: str | None = None
) -> Reading:
    """Unlike a spec's `columns`, which are for several files, these must all be in `data`."""
    try:
        names = naming.checked(columns or {})
    except ValueError as error:
        raise InputError(f"--column {error}.") from None
    try:
        code = languages.checked(language) if language else None
    except ValueError as error:
        raise InputError(f"--language {error}.") from None
    reading = read_source(str(data), role, names, code)
    if reading.absent:
        raise naming.unnamed(str(data), reading.absent, reading.names, names)
    return reading
