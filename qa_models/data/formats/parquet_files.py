"""Read Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qa_models.data.files import local
from qa_models.errors import InputError


def parquet_rows(path: Path, member: str) -> Iterator[tuple[str, Any]]:
    """Yield `(place, row)`. `member` names the file inside a zip, and is otherwise empty."""
    import pyarrow
    from pyarrow import parquet

    with local.open_bytes(path, member) as stream:
        try:
            batches = parquet.ParquetFile(stream).iter_batches(4096)
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        except pyarrow.ArrowException as error:
            raise InputError(f"{path}: the Parquet file is damaged ({error}).") from None
