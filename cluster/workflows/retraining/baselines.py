"""The baselines for the winner: the default config, and the base model before fine-tuning."""

from typing import Any

from cluster.spec.data_defaults import DataDefaults
from cluster.spec.spec import Spec, load_spec
from qa_models.dataset.prepared import PreparedData
from qa_models.readers.encoders import missing_head
from search_spaces.space import Config
from search_spaces.tree import nest
from trainables.state.config import LENGTHS, TrialConfig

LABEL = "the default config"
# These have no meaningful default, so the first value in the spec is used.
_MODEL_KEYS = ("model.name", "model.encoder", "train.init_from")


def default_spec(searched: Spec, winner: Config, needs: DataDefaults) -> dict[str, Any]:
    """A spec of the first model, with fixed settings kept and searched ones at their defaults.

    A searched training length is set to the winner's.
    """
    flat: Config = {}
    for key, leaf in searched.space.as_written.variants[0].leaves.items():
        if key in _MODEL_KEYS or not leaf.searched:
            flat[key] = leaf.domain.landmarks()[0]
        elif key.removeprefix("train.") in LENGTHS:
            flat[key] = winner[key]
    plain = searched.plain()
    rest = {key: plain[key] for key in ("name", "data", "resources")}
    # Loading it fills in what a saved model or an encoder implies, such as a low learning rate.
    config = load_spec(rest | nest(flat), label=LABEL).space.grid()
    return rest | nest(needs.complete(next(config)))


def untuned_config(winner: TrialConfig, data: PreparedData) -> Config | None:
    """The config of the winner's base model, or None if that cannot answer questions as it is."""
    if winner.train.init_from:
        return winner.flat()
    start = PreparedData(data.folder, winner.start).base_model_folder
    if start and not missing_head(start, winner.start):
        return winner.flat() | {"model.blocks": None}
    return None
