"""The length of a space's trials in steps, epochs or examples, and the checks on it."""

from collections.abc import Callable
from typing import Any

from cluster.spec.data_defaults import DataDefaults
from cluster.spec.model_sources import possible
from search_spaces.space import Config, Leaf, Space, Variant
from search_spaces.tree import Place
from trainables.state.config import LENGTHS, TrainConfig


def trial_length(
    space: Space, listed: list[Config], needs: DataDefaults | None, extreme: Callable[..., Any]
) -> TrainConfig:
    """The length settings of the longest trial if `extreme` is `max`, or the shortest if `min`."""
    given = _given_length(space, extreme)
    windows = possible(space, listed, "train.windows_per_question")
    decided = (needs or DataDefaults()).lengths(dict.fromkeys(space.variants[0].leaves))
    usual = decided["train.windows_per_question"]
    counts = (n if isinstance(n, int) and n > 0 else usual for (n,) in windows)
    given["windows_per_question"] = extreme(counts)
    if "train.epochs" in decided and not given.keys() & set(LENGTHS):
        given["epochs"] = decided["train.epochs"]
    return TrainConfig(**given, warmup="none")


def _given_length(space: Space, extreme: Callable[..., Any]) -> dict[str, Any]:
    """The length that the space itself gives. One in steps comes with its batch size."""
    given: dict[str, Any] = {}
    for key in [*LENGTHS, "batch_size"]:
        leaves = [variant.leaves.get(f"train.{key}") for variant in space.variants]
        values = [v for leaf in leaves if leaf for v in leaf.domain.landmarks() if v is not None]
        if values and (key in LENGTHS or "steps" in given):
            given[key] = extreme(values)
    return given


def check_length_units(space: Space, steps_place: Place) -> None:
    """Check that all trials give their length in one unit, and with steps, one batch size."""

    def given(variant: Variant) -> dict[str, Leaf]:
        leaves = {key: variant.leaves.get(f"train.{key}") for key in LENGTHS}
        return {key: leaf for key, leaf in leaves.items() if leaf and leaf.value is not None}

    first = given(space.variants[0])
    for variant in space.variants:
        for key, leaf in (first | given(variant)).items():
            if given(variant).keys() != first.keys() or None in leaf.domain.landmarks():
                raise leaf.place.error(
                    f"train.{key} is given for only some trials. Give every trial's length in the "
                    "same unit."
                )
    sizes = [variant.leaves.get("train.batch_size") for variant in space.variants]
    varied = "train.batch_size" in space.searched_keys() or (any(sizes) and not all(sizes))
    if "steps" in first and varied:
        raise steps_place.error(
            "train.steps cannot be used while batch_size is searched, since trials would see "
            "different amounts of data. Give train.examples or train.epochs."
        )


def check_listed_length(space: Space, config: Config, place: Place) -> None:
    """Check that a config of `search.first` or `search.reference` has a length of the space."""
    for key, value in config.items():
        if key.removeprefix("train.") in LENGTHS:
            _check_in_range(space, key, value, place)
    if "train.batch_size" in config and "train.steps" in space.variants[0].leaves:
        usual = _given_length(space, max).get("batch_size", TrainConfig().batch_size)
        if config["train.batch_size"] != usual:
            raise place.error("another batch size needs the length in train.examples, not steps.")


def _check_in_range(space: Space, key: str, value: Any, place: Place) -> None:
    searched = [k for k in space.searched_keys() if k.removeprefix("train.") in LENGTHS]
    if not searched:
        raise place.error(f"{key} is the same for every trial. Remove it here.")
    if key not in searched:
        raise place.error(f"{key}: the space gives the length as {searched[0]}. Use that.")
    low, high = (_given_length(space, end)[key.removeprefix("train.")] for end in (min, max))
    if type(value) not in (int, float) or not low <= value <= high:
        raise place.error(f"{key} must lie from {low:g} to {high:g}, as in the space.")
