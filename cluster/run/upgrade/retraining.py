"""Upgrade the trainings that an earlier release left in a run's `retraining` folder."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cluster.run.upgrade.data import StoredRun
from cluster.run.upgrade.records import FORMAT1_FINGERPRINTS
from trainables.state.config import TrialConfig
from trainables.storage import Folder


def add_cache_key(training: Folder, name: str, derive: Callable[[], dict[str, Any]]) -> None:
    """Write the cache key that the oldest runs do not have, before `run.json` is replaced.

    `derive` computes it from the retraining's old `run.json`. If that fails, it matches nothing.
    """
    if not training.has(name):
        key: dict[str, Any] = {"data": {}, "rungs": []}
        with suppress(KeyError, ValueError):
            key = derive()
        training.write_json(name, key)


def upgrade_cache_key(stored: dict[str, Any], search: StoredRun) -> dict[str, Any]:
    """The `data` of a training's cache key, with today's fingerprints and a validation digest.

    `search` must have been through `upgrade_data`.
    """
    if stored.get("validation_digest") or "fingerprints" not in stored:
        return stored
    old = search.data.get(FORMAT1_FINGERPRINTS, {})
    new = {value: search.fingerprints.get(role) for role, value in old.items()}
    return stored | {
        "fingerprints": [new.get(value, value) for value in stored["fingerprints"]],
        "validation_digest": search.data.get("validation_digest"),
    }


def is_same_config(config: TrialConfig, stored: dict[str, Any]) -> bool:
    """Whether `stored` is `config`, with defaults for the settings that its release lacked."""
    flat = config.flat()
    # The subset test comes first, so that no other reader that `stored` names is imported.
    is_subset = "model.name" in stored and stored.items() <= flat.items()
    return is_subset and TrialConfig.from_flat(stored).flat() == flat
