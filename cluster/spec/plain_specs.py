"""Specs as plain dicts, for storing with a run or a trained model."""

from typing import Any

from cluster.spec.data_defaults import FROM_THE_DATA
from cluster.spec.settings import Resources
from qa_models.dataset.config import DataConfig
from qa_models.readers.registry import config_class
from search_spaces.tree import nest
from trainables.state.config import LENGTHS, WARMUP_LENGTHS, TrainConfig, TrialConfig


def single_spec(
    name: str, data: DataConfig, config: TrialConfig, resources: Resources
) -> dict[str, Any]:
    """A spec that trains one config, as saved with a search's winner."""
    rivals = {f"train.{key}" for key in LENGTHS + WARMUP_LENGTHS}
    if not any(getattr(config.train, key) for key in LENGTHS):
        rivals.remove("train.epochs")  # as null, it keeps the data from deciding another length
    flat = {k: v for k, v in config.flat().items() if v is not None or k not in rivals}
    return {
        "name": name,
        "data": data.model_dump(),
        **nest(flat),
        "resources": resources.model_dump(),
    }


def with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """Fill in the defaults under `model` and `train`, except those that depend on the data."""
    return spec | {name: _filled(spec[name], name) for name in ("model", "train")}


def _filled(
    section: dict[str, Any], name: str, outer: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Spell out the defaults, so that a run keeps its meaning if a later release changes one."""
    given = (outer or {}) | section
    if "one_of" in section:
        return section | {"one_of": [_filled(branch, name, given) for branch in section["one_of"]]}
    model = given.get("name")
    if name == "model" and not isinstance(model, str):
        return section  # with a choice of models, defaults differ; each trial spells out its own
    kind = TrainConfig if name == "train" else config_class(str(model))
    defaults = {k: f.default for k, f in kind.model_fields.items() if not f.is_required()}
    lacking = (k for k in defaults if k not in given and f"{name}.{k}" not in FROM_THE_DATA)
    return section | {k: defaults[k] for k in lacking if defaults[k] is not None}
