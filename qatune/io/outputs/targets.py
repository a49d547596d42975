"""The one place that decides whether a command may write somewhere.

An input, or a file of a model or a run, is never replaced. An earlier output of the same kind is.
Anything else is replaced only with `overwrite`. A command asks before it does any work.
"""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from qa_models.errors import InputError
from qatune.io.outputs.inputs import data_folder_of, holds, is_run, local_paths, owner, reader_of
from qatune.io.outputs.kinds import Kind, is_model
from trainables.storage import Folder, LocalFolder, Location
from trainables.storage.atomic import filling_folder, replacing_file

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(\d+))/fd/(\d+)")
_MAX_LINKS = 40
# No table is written in these formats, and no program could open one that only has the name.
_OTHER_FORMATS = {".tsv", ".xlsx", ".xls", ".ods", ".arrow", ".feather", ".gz", ".zip"}


@dataclass(frozen=True)
class OutputFile:
    """A file to write. `output_file` makes and checks one."""

    path: Path  # as it was named
    kind: Kind
    inputs: tuple[Path, ...]
    overwrite: bool

    @property
    def is_stream(self) -> bool:
        """Whether it is a device, a pipe or an open descriptor, which is written to directly."""
        is_special = self.path.exists() and not self.path.is_file()
        return is_special or descriptor_of(self.path) is not None

    def check(self) -> None:
        """Raise an `InputError` unless the file may be written."""
        path = self.path
        _refuse_reserved(path)
        if not _exists(path):
            if folder := data_folder_of(path, self.inputs):
                raise InputError(
                    f"{path}: would lie among the data files of {folder}. Write it outside that "
                    "folder."
                )
            return _refuse_unwritable(path)
        if path.is_dir():
            raise InputError(f"{path}: is a folder. Name a file.")
        if not path.is_file():
            return None
        is_earlier = self.kind.recognises(path.absolute())
        for source in self.inputs:
            # A command reads neither the answers nor the reports that lie in a model or a run.
            if not (is_earlier and (is_model(source) or is_run(source))) and holds(source, path):
                raise _input_error(path, source)
        if self.is_stream:
            return None
        if not is_earlier and path.stat().st_size:
            _refuse_owned(path)
            if not self.overwrite:
                raise other_kind_error(path, self.kind)
        return _refuse_unwritable(path)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """What is written replaces the file only once it is complete. A link is followed."""
        with writing_to(self.path):
            self.check()  # again, since the work may have taken hours
            if (descriptor := descriptor_of(self.path)) is not None:
                with os.fdopen(os.dup(descriptor), "wb") as stream:
                    yield stream
            elif self.is_stream:
                with self.path.open("wb") as stream:
                    yield stream
            else:
                with replacing_file(self.path.resolve()) as stream:
                    yield stream

    def write(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)


@dataclass(frozen=True)
class OutputFolder:
    """A folder to write. `output_folder` makes and checks one."""

    path: Path  # as it was named
    kind: Kind
    inputs: tuple[Path, ...]
    overwrite: bool

    def check(self) -> None:
        path = self.path
        _refuse_reserved(path)
        if not _exists(path):
            return _refuse_unwritable(path)
        if not path.is_dir():
            raise InputError(f"{path}: is a file. Name a folder.")
        if names := [entry.name for entry in path.glob("[!.]*")]:
            for source in self.inputs:
                if holds(source, path) or _is_inside(source, path):
                    raise _input_error(path, source)
            if is_run(path):
                raise InputError(f"{path}: holds a run, and a run is never overwritten.")
            _refuse_owned(path)
            is_earlier = all(map(self.kind.has_entry, names)) and self.kind.recognises(path)
            if not (is_earlier or self.overwrite):
                raise other_kind_error(path, self.kind)
        return _refuse_unwritable(path / "file")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a draft. Once complete it replaces an earlier output, and other files stay."""
        folder = self.path.resolve()
        with writing_to(self.path):
            is_ours = is_model(folder) or self.kind.recognises(folder)
            names = [entry.name for entry in folder.glob("*")] if is_ours else []
            with filling_folder(folder, [*filter(self.kind.has_entry, names)]) as draft:
                yield draft


def output_file(
    out: str | Path, kind: Kind, inputs: Iterable[object], overwrite: bool = False
) -> OutputFile:
    """Raise an `InputError` unless `out` may be written. `inputs` are as the user named them."""
    output = OutputFile(_local(out), kind, tuple(local_paths(inputs)), overwrite)
    with writing_to(output.path):
        output.check()
    if kind.endings and (ending := output.path.suffix.lower()) in _OTHER_FORMATS:
        raise InputError(f"{out}: qatune writes no {ending} file. Use {', '.join(kind.endings)}.")
    return output


def output_folder(
    out: str | Path, kind: Kind, inputs: Iterable[object], overwrite: bool = False
) -> OutputFolder:
    """As `output_file`, for a folder."""
    output = OutputFolder(_local(out), kind, tuple(local_paths(inputs)), overwrite)
    with writing_to(output.path):
        output.check()
    return output


def is_free_in_run(run: Folder, name: str, kind: Kind) -> bool:
    """Whether writing the file `name` at the top of a run would lose nothing.

    A run may come from anywhere, so a link or a pipe there is replaced, and not followed.
    """
    if isinstance(run, LocalFolder):
        path = run.path / name
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            return True
        return not path.stat().st_size or kind.recognises(path)
    if not run.has(name):
        return True
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, name).write_bytes(run.read(name))
        return kind.recognises(Path(scratch, name))


def write_in_run(run: Folder, name: str, content: bytes) -> Location:
    with writing_to(run / name):
        run.write(name, content)
    return (run / name).location


def other_kind_error(target: Path | Folder, kind: Kind) -> InputError:
    return InputError(
        f"{target}: already exists, and is not {kind.name}. It is never overwritten unless you "
        "give --overwrite (in Python, overwrite=True). Or choose another name."
    )


@contextmanager
def writing_to(target: Path | Folder) -> Iterator[None]:
    """Turn an `OSError` in the block into an `InputError` that names `target`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error}).") from None


def descriptor_of(path: Path) -> int | None:
    """The descriptor of this process that a name such as `/dev/stdout` or `/dev/fd/3` leads to."""
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        found = _DESCRIPTOR.fullmatch(str(path))
        if found and found[1] in (None, str(os.getpid())):
            return int(found[2])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _local(out: str | Path) -> Path:
    if re.match(r"(s3|gs|hf|https?):/", str(out)):
        raise InputError(f"{out}: this is written to a disk of this machine. Copy it from there.")
    return Path(out).expanduser()


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, it raises for a loop of links, or for a file in place of a folder."""
    try:
        path.stat()
    except FileNotFoundError:
        if os.path.exists(os.path.realpath(path)):  # noqa: PTH110
            raise  # it is named by way of a folder that is not there, as in `missing/../file`
        return False
    return True


def _is_inside(source: Path, folder: Path) -> bool:
    parents = (*Path(os.path.abspath(source)).parents, *source.resolve().parents)  # noqa: PTH100
    return folder.resolve() in (parent.resolve() for parent in parents)


def _input_error(path: Path, source: Path) -> InputError:
    return InputError(
        f"{path}: writing it would change {source}, and an input is never overwritten. "
        "Choose another name."
    )


def _refuse_owned(path: Path) -> None:
    if found := owner(path):
        what = "run" if is_run(found) else "model"
        raise InputError(
            f"{path}: is part of the {what} {found}, and is never overwritten. Choose another name."
        )


def _refuse_reserved(path: Path) -> None:
    if found := reader_of(path):
        what = "run" if is_run(found) else "model"
        raise InputError(
            f"{path}: would be read as part of the {what} {found}, whose files are never "
            "overwritten or added to. Choose another name."
        )


def _refuse_unwritable(path: Path) -> None:
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path}: cannot be written, since {folder} is read-only.")
