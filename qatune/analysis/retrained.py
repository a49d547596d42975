"""Reading what `retrain` left in a run."""

from typing import Any

from cluster.run.upgrade import upgrade_result
from trainables.storage import Folder


def read_best(run: Folder, stem: str) -> dict[str, Any] | None:
    """`result` or `breakdown` of `RUN/best`, if a whole model is there."""
    best = run / "best"
    try:
        return upgrade_result(best.read_json(f"{stem}.json")) if best.has("model.json") else None
    except (FileNotFoundError, ValueError):
        return None
