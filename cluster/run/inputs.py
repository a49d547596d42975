"""Copy local data and base models into a submitted run, and fetch the copies on a node."""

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
from qa_models.dataset import cache, tables
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from trainables.storage import Folder, LocalFolder

_DATA_MANIFEST, _MODEL_MANIFEST = "inputs.json", "starts.json"


class _Copy(BaseModel):
    name: str = Field(pattern=r"^[^./#\x00][^/#\x00]*(#.*)?$")  # in inputs/, with any #MEMBER
    sha256: str


_SCHEMAS: dict[str, TypeAdapter[Any]] = {
    _DATA_MANIFEST: TypeAdapter(dict[Literal["train", "validation", "test", "vectors"], _Copy]),
    # Only a local folder is ever copied, so no copy can pose as a model of the Hub.
    _MODEL_MANIFEST: TypeAdapter(dict[Annotated[str, Field(pattern="^/")], _Copy]),
}


def _read_manifest(run: Folder, file: str) -> dict[str, _Copy]:
    """Read a manifest of copies: `inputs.json` or `starts.json`."""
    try:
        return _SCHEMAS[file].validate_json(run.read(file)) if run.has(file) else {}
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise InputError(f"{run / file}: is damaged ({cause}).") from None


def local_inputs(data: DataConfig) -> dict[str, tuple[str, bytes]]:
    """For each role that names local data: a file name and the content.

    Of a folder, or of a zip or a workbook with a named part, only what the spec reads is taken.
    Several sources become one file.
    """
    found = {}
    for role, (source, *others) in data.paths().items():
        if not any(Path(each).is_absolute() for each in (source, *others)):
            continue  # synthetic questions, or something that is downloaded
        if role == "vectors":
            path, member = find_vectors(source)
            if member:
                found[role] = f"{role}.txt.gz", _gzipped(path, member)
                continue
        else:
            path = Path(source)
            questions = data.read(role).questions
            if others or not path.is_file():  # several, a folder, or a part of a file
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


def keep_tables(run: Folder, data: DataConfig) -> None:
    """Copy the tables given in Python into the run, where they are found if the cache is lost."""
    for path in map(Path, filter(tables.is_stored_table, data.all_paths())):
        if not (run / tables.TABLES).has(path.name):
            (run / tables.TABLES).write(path.name, path.read_bytes())


def refuse_local_start(spec: Spec, run: str) -> None:
    """Refuse a local `search.start_from` for a run on S3: unlike data, it is not uploaded."""
    earlier = spec.search.start_from or ""
    if earlier and "://" not in earlier and "://" in run:
        raise spec.place("search.start_from").error(
            f"search.start_from: the nodes cannot see {earlier}. Copy it to S3, and name the copy."
        )


def ship(run: Folder, inputs: dict[str, tuple[str, bytes]]) -> None:
    """Write the result of `local_inputs` into the run, with a manifest."""
    listed = {}
    for role, (name, content) in inputs.items():
        (run / "inputs").write(name, content)
        listed[role] = {"name": name, "sha256": hashlib.sha256(content).hexdigest()}
    run.write_json(_DATA_MANIFEST, listed)


def local_starts(spec: Spec) -> dict[str, str]:
    """Map each local base model's folder to the name of its copy."""
    local = [name for name in spec.starts() if Path(name).is_absolute()]
    return {name: f"model-{number}" for number, name in enumerate(local)}


def ship_starts(run: Folder, spec: Spec) -> None:
    """Copy the local base models into the run, with a manifest."""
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
        run.write_json(_MODEL_MANIFEST, listed)


def use_shipped_starts(run: Folder) -> None:
    for name, entry in _read_manifest(run, _MODEL_MANIFEST).items():
        base_models.use_copy(
            name, _fetch_base_model(run / "inputs" / entry.name.partition("#")[0], entry)
        )


def _fetch_base_model(copy: Folder, entry: _Copy) -> Path:
    def write(folder: Path) -> None:
        copy.copy_to(LocalFolder(folder))
        if base_models.base_model_digest(str(folder)) != entry.sha256:
            raise InputError(f"{copy}: is missing, or has changed since it was submitted.")

    return cache.cached("input", [entry.sha256], write)


def has_shipped(run: Folder) -> bool:
    return run.has(_DATA_MANIFEST)


def shipped_names(run: Folder) -> list[str]:
    """The files in `inputs/`."""
    names = [entry.name for entry in _read_manifest(run, _DATA_MANIFEST).values()]
    for entry in _read_manifest(run, _MODEL_MANIFEST).values():
        names += [f"{entry.name}/{name}" for name in (run / "inputs" / entry.name).names()]
    return [f"inputs/{name}" for name in names]


def shipped_digests(run: Folder) -> dict[str, str]:
    """The copies' fingerprints. They differ from the originals' where only a part was copied."""
    models = {
        f"model {name}": entry for name, entry in _read_manifest(run, _MODEL_MANIFEST).items()
    }
    return {
        key: entry.sha256 for key, entry in (_read_manifest(run, _DATA_MANIFEST) | models).items()
    }


def shipped_roles(run: Folder) -> list[str]:
    return list(_read_manifest(run, _DATA_MANIFEST))


def shipped(run: Folder) -> dict[str, str]:
    """Overrides that point a run's data at its own copies, fetched into this machine's cache."""
    listed = _read_manifest(run, _DATA_MANIFEST)
    return {f"data.{role}": _fetch_data(run / "inputs", entry) for role, entry in listed.items()}


def _fetch_data(inputs: Folder, entry: _Copy) -> str:
    file, mark, member = entry.name.partition("#")

    def write(folder: Path) -> None:
        content = inputs.read(file) if inputs.has(file) else b""
        if hashlib.sha256(content).hexdigest() != entry.sha256:
            raise InputError(f"{inputs / file}: is missing, or has changed since it was submitted.")
        (folder / file).write_bytes(content)

    return f"{cache.cached('input', [file, entry.sha256], write) / file}{mark}{member}"
