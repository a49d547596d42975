"""The one file that a command makes of a data file."""

from pathlib import Path

from qa_models.errors import InputError
from trainables.storage import LocalFolder


def output_file(out: str | Path | None, data: str | Path) -> Path | None:
    target = None if out is None else Path(out).expanduser()
    if target and (target.is_dir() or target.resolve() == Path(data).expanduser().resolve()):
        raise InputError(f"{out}: is a folder or the data itself. Choose another --out.")
    return target


def write_output(target: Path, content: bytes) -> None:
    try:
        LocalFolder(target.parent).write(target.name, content)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror}).") from None
