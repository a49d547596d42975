"""A folder that stands alone: a spec, its local data and models, and the code that runs it."""

import os
from pathlib import Path

from cluster.ray_runtime import code_bundle
from cluster.run import inputs
from cluster.spec.spec import Spec
from cluster.versions import PACKAGES
from qa_models.data.files import base_models
from qa_models.readers import plugins
from search_spaces.tree import renamed
from search_spaces.yaml_io import dump

MANIFEST = "shipped.txt"


def write_bundle(spec: Spec, out: Path) -> None:
    """Write `spec.yaml` and `data/`, to which it points."""
    local = inputs.local_inputs(spec.data)
    copies = {name: f"./data/{copy}" for name, copy in inputs.local_starts(spec).items()}
    plain = spec.plain()
    # An entry point is known only where its package is installed, and here it is copied.
    plain |= renamed(
        {k: plain[k] for k in ("model", "train", "search")}, copies | plugins.entry_points()
    )
    (out / "data").mkdir(parents=True)
    for role, (name, content) in local.items():
        (out / "data" / name).write_bytes(content)
        plain["data"][role] = f"./data/{name}"
    for name, copy in copies.items():
        base_models.copy_base_model(name, out / copy)
        inputs.add_missing_seen(name, spec, out / copy)
    (out / "spec.yaml").write_text(dump(plain), encoding="utf-8")


def write_code(spec: Spec, out: Path) -> None:
    """Copy qatune's packages, and those of the spec's own readers, into `code/`."""
    code_bundle.copy_code(spec.readers, out / "code")
    if declaration := code_bundle.data_declaration(spec.readers):
        (out / "code" / "pyproject.toml").write_text(declaration, encoding="utf-8")


def write_manifest(out: Path) -> None:
    """List every file that was copied into the bundle."""
    paths = (path for part in ("data", "code") for path in sorted((out / part).rglob("*")))
    names = [f"{path.relative_to(out).as_posix()}\n" for path in paths if path.is_file()]
    (out / MANIFEST).write_bytes(os.fsencode("".join(["spec.yaml\n", *names])))


def user_files(out: Path) -> list[str]:
    """The bundle's files, without qatune's own code."""
    ours = tuple(f"code/{package}/" for package in PACKAGES)
    names = os.fsdecode((out / MANIFEST).read_bytes()).splitlines()
    return [name for name in names if not name.startswith(ours)]
