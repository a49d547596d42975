"""A folder that stands alone: a spec, its local data and models, and the code that runs it."""

import shutil
from pathlib import Path
from typing import Any

from cluster.ray_runtime.joining import code_folders
from cluster.run import inputs
from cluster.spec.spec import Spec
from qa_models import plugins
from qa_models.data import starts
from search_spaces.loading import dump


def write_bundle(spec: Spec, out: Path) -> None:
    """Write `spec.yaml` and `data/`, to which it points."""
    local = inputs.local_inputs(spec.data)
    copies = {name: f"./data/{copy}" for name, copy in inputs.local_starts(spec).items()}
    plain = spec.plain()
    # An entry point is known only where its package is installed, and here it is copied.
    plain |= _replaced(
        {k: plain[k] for k in ("model", "train", "search")}, copies | plugins.entry_points()
    )
    (out / "data").mkdir(parents=True)
    for role, (name, content) in local.items():
        (out / "data" / name.partition("#")[0]).write_bytes(content)
        plain["data"][role] = f"./data/{name}"
    for name, copy in copies.items():
        starts.copy_start(name, out / copy)
    (out / "spec.yaml").write_text(dump(plain), encoding="utf-8")


def write_code(out: Path) -> None:
    """Copy qatune's packages, and those of the user's readers, into `code/`."""
    for package in map(Path, code_folders()):
        if package.is_dir():
            skipped = shutil.ignore_patterns("__pycache__")
            shutil.copytree(package, out / "code" / package.name, ignore=skipped)
        else:
            shutil.copy(package, out / "code")


def _replaced(tree: Any, texts: dict[str, str]) -> Any:
    if isinstance(tree, dict):
        return {key: _replaced(value, texts) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_replaced(value, texts) for value in tree]
    return texts.get(tree, tree)
