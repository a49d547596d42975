"""Write a model's folder: the weights, the exact spec, the scores and a model card."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any

from cluster.spec.plain_specs import single_spec
from cluster.spec.plan import Plan
from cluster.workflows.model_card import model_card
from qa_models.inference.trained_model import TrainedModel
from search_spaces.yaml_io import dump
from trainables.state.config import TrialConfig
from trainables.state.progress import Point
from trainables.storage import Folder, LocalFolder
from trainables.storage.atomic import draft_folder, filling_folder, rename_all


def write_model(
    folder: Folder,
    model: TrainedModel,
    plan: Plan,
    config: TrialConfig,
    documents: dict[str, Any],
    findings: list[str],
) -> None:
    """Write the folder. `documents` are JSON files by stem, and `findings` go into the card."""
    spec, language = plan.spec, plan.data.summary["language"]
    card = model_card(spec, config, documents["result"], findings, language, model.threshold)
    exported = single_spec(spec.name, spec.data, config, spec.resources)
    folder.write("spec.yaml", dump(exported).encode())
    folder.write("README.md", card.encode())
    for stem, content in documents.items():
        folder.write(
            f"{stem}.json", json.dumps(content, indent=1 if stem == "result" else None).encode()
        )
    for name, content in model.files().items():
        folder.write(name, content)


@contextmanager
def replacing_best(run: Folder) -> Iterator[Folder]:
    """Yield a folder to write `RUN/best` into. An earlier one becomes `best-1`, `best-2` and so on.

    If the block fails, the run is left as it was.
    """
    best, kept = run / "best", name_beside_best(run)
    has_model = best.has("model.json")
    if isinstance(best, LocalFolder):
        if has_model:
            with draft_folder(best.path.parent) as draft:
                yield LocalFolder(draft)
                rename_all([(best.path, best.path.with_name(kept)), (draft, best.path)])
        else:
            with creating(best) as new:
                yield new
        return
    # An object store cannot rename, so a failed write is rolled back by hand.
    if has_model:
        with _deleted_on_failure(run / kept):
            best.copy_to(run / kept)
        (best / "model.json").delete()  # so that a half-replaced folder is never taken for a model
    try:
        with _deleted_on_failure(best):
            best.delete()
            yield best
    except BaseException:
        if has_model:
            with suppress(OSError):
                with _deleted_on_failure(best):
                    (run / kept).copy_to(best)
                (run / kept).delete()
        raise


def name_beside_best(run: Folder) -> str:
    return next(f"best-{n}" for n in count(1) if not run.has(f"best-{n}"))


@contextmanager
def creating(folder: Folder) -> Iterator[Folder]:
    """Yield a folder to write a new one into. If the block fails, nothing is left."""
    if isinstance(folder, LocalFolder):
        with filling_folder(folder.path) as draft:
            yield LocalFolder(draft)
    else:
        with _deleted_on_failure(folder):
            yield folder


@contextmanager
def _deleted_on_failure(folder: Folder) -> Iterator[None]:
    try:
        yield
    except BaseException:
        with suppress(OSError):
            folder.delete()
        raise


def plain_history(history: list[Point]) -> list[dict[str, Any]]:
    return [point.model_dump() for point in history]
