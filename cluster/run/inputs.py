"""A submitted run's copies of its local data and models, which travel in the run's own folder."""

import gzip
import hashlib
import io
import shutil
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cluster.run.upgrade.seen import add_missing_seen
from cluster.spec.spec import Spec
from qa_models.data.files import base_models
from qa_models.data.files.local import check_file_size, open_bytes, translate_read_errors
from qa_models.data.formats import writers
from qa_models.data.tokenization.vectors import find_vectors
from qa_models.dataset import cache
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder

_LIST, _STARTS = "inputs.json", "starts.json"


class _Copy(BaseModel):
    name: str = Field(pattern=r"^[^./#\x00][^/#\x00]*(#.*)?$")  # in inputs/, with any #MEMBER
    sha256: str


_SHAPES: dict[str, TypeAdapter[Any]] = {
    _LIST: TypeAdapter(dict[Literal["train", "validation", "test", "vectors"], _Copy]),
    # Only a local folder is ever copied, so no copy can pose as a model of the Hub.
    _STARTS: TypeAdapter(dict[Annotated[str, Field(pattern="^/")], _Copy]),
}


def _listed(run: Folder, file: str) -> dict[str, _Copy]:
    try:
        return _SHAPES[file].validate_json(run.read(file)) if run.has(file) else {}
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{run / file}: is damaged ({cause}).") from None


def local_inputs(data: DataConfig) -> dict[str, tuple[str, bytes]]:
    """For each role that names local data: a file name and the content.

    Of a folder, or of a zip or a workbook with a named part, only what the spec reads is taken.
    """
    found = {}
    for role, source in data.paths().items():
        if not Path(source).is_absolute():
            continue  # synthetic questions, or something that is downloaded
        if role == "vectors":
            path, member = find_vectors(source)
            if member:
                found[role] = f"{role}.txt.gz", _gzipped(path, member)
                continue
        else:
            path = Path(source)
            questions = data.read(role).questions
            if not path.is_file():  # a folder, or a part of a file
                found[role] = (
                    f"{role}.jsonl",
                    writers.jsonl_with_columns(questions, data.columns or {}),
                )
                continue
        with translate_read_errors(path):
            check_file_size(path)
            found[role] = f"{role}-{path.name.replace('#', '-')}", path.read_bytes()
    return found


def _gzipped(path: Path, member: str) -> bytes:
    packed = io.BytesIO()
    with open_bytes(path, member) as source, gzip.GzipFile("", "wb", 1, packed, mtime=0) as target:
        shutil.copyfileobj(source, target)
    return packed.getvalue()


def refuse_local_start(spec: Spec, run: str) -> None:
    """Unlike data, an earlier run is not sent along. It must be where the new one is."""
    earlier = spec.search.start_from or ""
    if earlier and "://" not in earlier and "://" in run:
        raise spec.place("search.start_from").error(
            f"search.start_from: the nodes cannot see {earlier}. Copy it to S3, and name the copy."
        )


def ship(run: Folder, inputs: dict[str, tuple[str, bytes]]) -> None:
    listed = {}
    for role, (name, content) in inputs.items():
        (run / "inputs").write(name, content)
        listed[role] = {"name": name, "sha256": hashlib.sha256(content).hexdigest()}
    run.write_json(_LIST, listed)


def local_starts(spec: Spec) -> dict[str, str]:
    """For each folder that trials start from, a name for its copy."""
    local = [name for name in spec.starts() if Path(name).is_absolute()]
    return {name: f"model-{number}" for number, name in enumerate(local)}


def ship_starts(run: Folder, spec: Spec) -> None:
    listed = {}
    for name, copy in local_starts(spec).items():
        files = base_models.base_model_files(name)
        with tempfile.TemporaryDirectory() as scratch:
            add_missing_seen(name, spec, Path(scratch))
            files = sorted([*files, *Path(scratch).iterdir()], key=lambda path: path.name)
            listed[name] = {"name": copy, "sha256": base_models.files_digest(files)}
            for path in files:
                (run / "inputs" / copy).write(path.name, path.read_bytes())
    if listed:
        run.write_json(_STARTS, listed)


def use_shipped_starts(run: Folder) -> None:
    for name, entry in _listed(run, _STARTS).items():
        base_models.use_copy(
            name, _fetched_start(run / "inputs" / entry.name.partition("#")[0], entry)
        )


def _fetched_start(copy: Folder, entry: _Copy) -> Path:
    def write(folder: Path) -> None:
        copy.copy_to(LocalFolder(folder))
        if base_models.base_model_digest(str(folder)) != entry.sha256:
            raise InputError(f"{copy}: is missing, or has changed since it was submitted.")

    return cache.cached("input", [entry.sha256], write)


def has_shipped(run: Folder) -> bool:
    return run.has(_LIST)


def shipped_names(run: Folder) -> list[str]:
    """The files in `inputs/`."""
    names = [entry.name for entry in _listed(run, _LIST).values()]
    for entry in _listed(run, _STARTS).values():
        names += [f"{entry.name}/{name}" for name in (run / "inputs" / entry.name).names()]
    return [f"inputs/{name}" for name in names]


def shipped_digests(run: Folder) -> dict[str, str]:
    """The fingerprints of the copies. They are not the originals' where those hold more."""
    models = {f"model {name}": entry for name, entry in _listed(run, _STARTS).items()}
    return {key: entry.sha256 for key, entry in (_listed(run, _LIST) | models).items()}


def shipped_roles(run: Folder) -> list[str]:
    return list(_listed(run, _LIST))


def shipped(run: Folder) -> dict[str, str]:
    """Overrides that point a run's data at its own copies, fetched into this machine's cache."""
    listed = _listed(run, _LIST)
    return {f"data.{role}": _fetched(run / "inputs", entry) for role, entry in listed.items()}


def _fetched(inputs: Folder, entry: _Copy) -> str:
    file, mark, member = entry.name.partition("#")

    def write(folder: Path) -> None:
        content = inputs.read(file) if inputs.has(file) else b""
        if hashlib.sha256(content).hexdigest() != entry.sha256:
            raise InputError(f"{inputs / file}: is missing, or has changed since it was submitted.")
        (folder / file).write_bytes(content)

    return f"{cache.cached('input', [file, entry.sha256], write) / file}{mark}{member}"
