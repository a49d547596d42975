"""Recipes: for each model, the settings that are known to work, from its paper or from SQuAD."""

from collections.abc import Iterable, Mapping
from random import Random
from typing import Any, NamedTuple

from cluster.spec.model_sources import SAVED_MODEL_LR, START_KEYS
from qa_models.readers.registry import config_class
from qa_models.size_limits import MAX_BLOCKS
from search_spaces.space import Config, Space, Variant, random_chooser

_SCHEDULE = {"train.warmup": "linear", "train.warmup_share": 0.05, "train.decay": "linear"}
_WORD_READER_SETTINGS = {
    "model.word_match": True,
    "model.vector_match": True,
    "model.word_shape": True,
    "model.norm": "pre",
}
# Sizes are those of the papers. A space that does not reach them starts from its nearest.
_READERS: dict[str, Config] = {
    "baseline": {"model.hidden_size": 100},
    "bidaf": {"model.hidden_size": 100, "model.cell": "lstm", "train.optimizer": "muon"},
    "qanet": {"model.hidden_size": 128, "model.blocks": 7, "model.convolutions": 2},
    "transformer": {
        "model.hidden_size": 128,
        "model.join": "flow",
        "model.positions": "distance",
        "model.modelling_blocks": 3,
    },
}
_PRETRAINED = {"model.frozen_blocks": 0, "train.warmup_share": 0.1}
_PRETRAINED_LR = 5e-5  # the usual one for a few epochs
_FINE_TUNING = {"model.blocks": MAX_BLOCKS, "model.layer_decay": 1.0, "train.epochs": 2}
_FINE_TUNING_LR = 3e-5
# The best rates of small readers on SQuAD fall roughly as their width grows. Muon's are higher.
_LR_TIMES_WIDTH, _MUON_LR_TIMES_WIDTH = 0.3, 0.6


def recipe(config: Mapping[str, Any], epochs: float) -> Config:
    """The recipe for the model of `config`, at its width. Settings with no known value are absent.

    The recipe of a user's reader is the defaults that it declares.
    """
    name = config["model.name"]
    if name == "pretrained":
        return _SCHEDULE | _PRETRAINED | ({"train.lr": _PRETRAINED_LR} if epochs >= 1 else {})
    fields = config_class(name).model_fields
    if name not in _READERS:
        declared = {key: field for key, field in fields.items() if not field.is_required()}
        return _SCHEDULE | {f"model.{key}": field.default for key, field in declared.items()}
    # Within one epoch every example is new, so there is nothing to overfit.
    known = (
        _SCHEDULE
        | _WORD_READER_SETTINGS
        | _READERS[name]
        | {"model.dropout": 0.1 if epochs > 1 else 0.0}
    )
    # With these, `train.lr` is a multiplier and not the rate itself.
    rescaled = config.get("train.optimizer") == "adadelta" or config.get("train.decay") == "noam"
    if not rescaled and not config.get("train.init_from"):
        width = config.get("model.hidden_size", fields["hidden_size"].default)
        is_muon = config.get("train.optimizer") == "muon"
        known["train.lr"] = (_MUON_LR_TIMES_WIDTH if is_muon else _LR_TIMES_WIDTH) / width
    return known


def usual_fine_tuning(model: str) -> Config:
    """The recipe for a base model that already answers: all of it is trained, a little."""
    rate = _FINE_TUNING_LR if model == "pretrained" else SAVED_MODEL_LR
    return _FINE_TUNING | {"train.lr": rate}


class Model(NamedTuple):
    """One of a space's models."""

    variant: Variant
    name: str
    answers: bool = False  # whether the variant is fixed at a base model that already answers

    def recipe(self, config: Config, epochs: float) -> Config:
        return recipe(config, epochs) | (usual_fine_tuning(self.name) if self.answers else {})


def models_of(space: Space, answering: Iterable[str] = ()) -> list[Model]:
    """First the base models `answering`, and then each other branch under `model` and its names."""
    found: dict[object, Model] = {}
    covered = set()
    for start in (*answering, None):
        for variant in space.variants:
            taken = [item for item in variant.branches.items() if item[0].startswith("model")]
            key = next((k for k in START_KEYS if _names_a_start(variant, k)), None)
            for name in variant.leaves["model.name"].domain.landmarks():
                if start is None and (*taken, name) not in covered:
                    found.setdefault((*taken, name), Model(variant, name))
                elif start and key and start in variant.leaves[key].domain:
                    found.setdefault(start, Model(variant.with_fixed({key: start}), name, True))
                    covered.add((*taken, name))
    return list(found.values())


def _names_a_start(variant: Variant, key: str) -> bool:
    return key in variant.leaves and any(variant.leaves[key].domain.landmarks())


def nearest_to_recipe(model: Model, epochs: float, rng: Random) -> Config:
    """The config nearest to a model's recipe. Settings that are not in the recipe are random."""
    config = model.variant.draw(random_chooser(rng)) | {"model.name": model.name}
    # The learning rate comes last, so that it fits the width and the optimiser just chosen.
    for key, leaf in sorted(model.variant.leaves.items(), key=lambda item: item[0] == "train.lr"):
        if leaf.searched and key in (known := model.recipe(config, epochs)):
            is_all = key == "model.blocks" and model.answers and None in leaf.value
            config[key] = None if is_all else leaf.value.near(known[key], rng, 0)
    return config
