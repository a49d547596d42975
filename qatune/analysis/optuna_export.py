"""Export a run's trials as an Optuna study."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cluster.run.record import RunRecord
from qatune.io.outputs import kinds
from qatune.io.outputs.targets import OutputFile, output_file
from search_spaces.space import Space

_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?:///(?:file:)?([^?]+)")


def optuna_storage(
    storage: str | Path, inputs: Iterable[object], overwrite: bool
) -> OutputFile | str:
    """An SQLite file that may be written, or the URL of a database server."""
    if url := _SQLITE_URL.match(str(storage)):
        storage = url[1]
    elif "://" in str(storage):
        return str(storage)
    return output_file(storage, kinds.OPTUNA_STORAGE, inputs, overwrite)


def write_study(record: RunRecord, space: Space, storage: OutputFile | str) -> str:
    """Add the run to an Optuna storage, which is made if need be. Returns the study's name."""
    from cluster.search.studies import export_study

    if isinstance(storage, str):
        return export_study(record, space, storage)
    if not storage.is_stream and storage.kind.recognises(storage.path.absolute()):
        return export_study(record, space, storage.path)
    with tempfile.TemporaryDirectory() as scratch:
        name = export_study(record, space, Path(scratch, "study.db"))
        storage.write(Path(scratch, "study.db").read_bytes())
    return name
