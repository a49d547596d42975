"""Read the results that `retrain` stored in a run."""

from typing import Any

from cluster.run.record import RunRecord
from cluster.run.upgrade.records import upgrade_result


def read_best(run: RunRecord, stem: str) -> dict[str, Any] | None:
    """Read `result.json` or `breakdown.json` from `RUN/best`. None if it has no complete model."""
    best = run.folder / "best"
    try:
        if not best.has("model.json"):
            return None
        return upgrade_result(best.read_json(f"{stem}.json"), run.info.spec)
    except (FileNotFoundError, ValueError):
        return None
