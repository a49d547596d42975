"""The default config, with which the winner is compared if the search has no reference."""

from typing import Any

from cluster.spec.data_defaults import DataDefaults
from cluster.spec.model_sources import START_KEYS
from cluster.spec.spec import Spec, load_spec
from search_spaces.space import Config
from search_spaces.tree import nest
from trainables.state.config import LENGTHS

LABEL = "the default config"
# These have no meaningful default, so the first value in the spec is used.
_MODEL_KEYS = ("model.name", *START_KEYS)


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
