"""Reconstruct the `seen.json` that runs and models of earlier releases lack."""

from pathlib import Path
from typing import Any

from cluster.spec.spec import Spec
from qa_models.data.files import base_models
from qa_models.dataset.config import DataConfig
from qa_models.dataset.provenance import Provenance, seen_from_spec
from qa_models.scoring.seen import SEEN_FILE, Seen
from trainables.storage import Folder


def reconstruct_chosen(run: Folder, stored: dict[str, Any], data: DataConfig) -> Seen:
    """A run's validation questions, found by splitting its `stored` data section again.

    Empty if `data`, which is trained on now, is that same data and so has them already.
    """
    now = data.model_dump()
    if all(value == now.get(key) for key, value in stored.items() if key != "test"):
        return Seen()
    found = seen_from_spec(stored, Path(str(run)).absolute(), data.all_paths())
    return Seen(chosen=found.chosen, notes=found.notes)


def add_missing_seen(start: str, spec: Spec, copy: Path) -> None:
    """Write an older model's `seen.json` into `copy`, since nodes cannot read its data files."""
    provenance = Provenance.read(base_models.base_model_folder(start))
    if provenance.stored is None and provenance.spec is not None:
        (copy / SEEN_FILE).write_bytes(provenance.seen(spec.data.all_paths()).to_json())
