""" "Did you mean" hints for a key in a spec that is not a setting."""

import re
from collections.abc import Collection

from cluster.spec.parsing.foreign_names import migration_advice, our_setting
from cluster.spec.settings import Resources, SearchSettings
from qa_models.dataset.config import DataConfig
from qa_models.readers.registry import READERS
from search_spaces.errors import suggest
from trainables.state.config import TrainConfig


def hint_for_key(name: str, section: str, known: Collection[str]) -> str:
    """A hint for an unknown key. `known` are the keys of `section`, which is "" at the top."""
    meant = our_setting(name, section) or _in_other_section(name, known)
    if meant is None:
        return migration_advice(name) or suggest(name, known)
    home, _, key = meant.rpartition(".")
    if home == section and key not in known:
        owners = readers_with(key)
        hint = f"Did you mean {key}? Only {' and '.join(owners)} can have that."
        return hint if section == "model" and owners else suggest(name, known)
    return f"Did you mean {key if home == section else meant}? {migration_advice(name)}".strip()


def readers_with(key: str) -> list[str]:
    return [name for name, config in READERS.items() if key in config.model_fields]


def _in_other_section(name: str, known: Collection[str]) -> str | None:
    """The dotted key of a setting that has this name in another section."""
    plain = re.sub("[- ]", "_", name.lower())
    if plain in known:
        return None
    sections = {
        "train": TrainConfig.model_fields,
        "model": {key for config in READERS.values() for key in config.model_fields},
        "search": SearchSettings.model_fields,
        "data": DataConfig.model_fields,
        "resources": Resources.model_fields,
    }
    return next((f"{section}.{plain}" for section in sections if plain in sections[section]), None)
