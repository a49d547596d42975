"""`model.json`, which describes a model folder and marks it as complete."""

from pathlib import Path
from typing import Any

from qa_models.data.files.local import read_json
from qa_models.errors import InputError

FORMAT = 2  # of models and exports. Since 2, words.json names its tokenizer
FORMATS = range(1, FORMAT + 1)  # those that can be read
# An exported model has another name for its description, so that nothing tries to train from it.
EXPORT_JSON = "export.json"


def read_description(folder: Path) -> dict[str, Any]:
    """A model's `model.json`. Reading it imports none of the model's code."""
    if not (folder / "model.json").is_file():
        is_run = (folder / "run.json").exists()
        first = "" if (folder / "best/model.json").exists() else "retrain it, and "
        hint = f" It is a run: {first}use {folder / 'best'}." if is_run else ""
        if (folder / EXPORT_JSON).exists():
            hint = " It is an export, which can only answer. Use the model that it was made from."
        raise InputError(f"{folder}: is not a model folder, since it has no model.json.{hint}")
    description = read_json(folder / "model.json")
    if isinstance(description, dict) and description.get("format") not in FORMATS:
        raise InputError(
            f"{folder}: has model format {description.get('format')}, and this qatune reads "
            f"formats up to {FORMAT}. Upgrade qatune."
        )
    settings = description.get("model") if isinstance(description, dict) else None
    if not isinstance(settings, dict) or not isinstance(settings.get("name"), str):
        raise InputError(f"{folder / 'model.json'}: is damaged (it names no model).")
    return description
