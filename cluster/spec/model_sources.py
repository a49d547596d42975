"""Resolve the custom readers, saved models and encoders that a spec names."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from cluster.spec.auto_encoder import AUTO
from qa_models.data.files.base_models import base_model_folder
from qa_models.data.files.hub import HUB_PREFIX
from qa_models.errors import InputError
from qa_models.inference.trained_model import read_description
from qa_models.lengths import DEFAULT_MAX_QUESTION
from qa_models.readers import plugins, registry
from search_spaces.space import ONE_OF, Space
from search_spaces.tree import Node

# The learning rates if the spec gives none. The usual default would destroy trained weights.
_PRETRAINED_LR, SAVED_MODEL_LR = 5e-5, 5e-4
START_KEYS = ("train.init_from", "model.encoder")  # the first that a config has is its base model


def resolve_origins(model: Node, train: Node, search: Node) -> None:
    """Make paths absolute, and fill in what a saved model or an encoder implies."""
    for node in _values(model, "name"):
        if node.value not in registry.READERS:
            plugins.look_for_code_in(node.place.folder)
    for node in [*_values(model, "encoder"), *_values(search, "encoder")]:
        if node.value.startswith(HUB_PREFIX):
            node.value = node.value.removeprefix(HUB_PREFIX)
        elif Path(_absolute_path(node)).is_dir() or node.value.startswith((".", "~")):
            node.value = _absolute_path(node)
    saved = list(_values(train, "init_from"))
    for node in [*saved, *_values(search, "init_from")]:
        node.value = _absolute_path(node)
    if saved:
        for node in _values(model, "encoder"):
            if node.value == AUTO:  # a saved model brings its own
                node.value = _saved_settings_at(saved[0]).get("encoder", AUTO)
        _inherit(model, saved[0])
    names = {node.value for node in _values(model, "name")}
    rate = _PRETRAINED_LR if names == {"pretrained"} else SAVED_MODEL_LR if saved else None
    if rate:
        for mapping in _mappings_without(train, "lr"):
            mapping.value["lr"] = Node(rate, train.place)


def without_starts(section: Node, names: Collection[str], is_start: bool = False) -> Node:
    """A copy whose choices of base models lack `names`. A choice of only those stays whole."""
    if isinstance(section.value, list):
        kept = [each for each in section.value if not (is_start and each.value in names)]
        return Node([without_starts(each, names) for each in kept or section.value], section.place)
    if not isinstance(section.value, dict):
        return section
    keys = [key.partition(".")[2] for key in START_KEYS]
    children = section.value.items()
    copied = {key: without_starts(node, names, is_start or key in keys) for key, node in children}
    return Node(copied, section.place)


def names_own_reader(model: Node) -> bool:
    return any(node.value not in registry.READERS for node in _values(model, "name"))


def _absolute_path(node: Node) -> str:
    return str(node.place.folder / Path(node.value).expanduser())


def saved_settings(name: str) -> dict[str, Any]:
    return read_description(base_model_folder(name))["model"]


def _saved_settings_at(saved: Node) -> dict[str, Any]:
    try:
        return saved_settings(saved.value)
    except InputError as error:
        raise saved.place.error(f"train.init_from: {error}") from None


def _inherit(model: Node, saved: Node) -> None:
    """Fill in the saved model's settings wherever the spec gives none."""
    settings = _saved_settings_at(saved)
    name, named = settings["name"], {node.value for node in _values(model, "name")}
    if not named and name not in registry.READERS:
        raise saved.place.error(
            f"train.init_from: its reader, {name}, is not qatune's own, and training it runs that "
            "code. If you trust it, name it as model.name."
        )
    if named - {name}:
        return
    for key, value in settings.items():
        # These limits may have to grow with the new data, so `DataDefaults` sets them.
        if key == "max_answer" or (key == "max_question" and not _is_short(value)):
            continue
        for mapping in _mappings_without(model, key):
            mapping.value[key] = Node.of(value, saved.place)


def _is_short(max_question: Any) -> bool:
    """Whether the limit is below the default. It then stays, as the window may depend on it."""
    return not isinstance(max_question, int) or max_question < DEFAULT_MAX_QUESTION


def _mappings_without(section: Node, key: str) -> Iterator[Node]:
    """The mappings to which `key` must be added for every branch to have it."""
    if not isinstance(section.value, dict) or key in section.value:
        return
    branches = section.value[ONE_OF].value if ONE_OF in section.value else None
    if not isinstance(branches, list):
        yield section
        return
    for branch in branches:
        yield from _mappings_without(branch, key)


def _values(node: Node, key: str, inside: bool = False) -> Iterator[Node]:
    """The string nodes of `key`, in every branch and choice."""
    if isinstance(node.value, dict):
        for name, child in node.value.items():
            yield from _values(child, key, inside or name.rpartition(".")[2] == key)
    elif isinstance(node.value, list):
        for child in node.value:
            yield from _values(child, key, inside)
    elif inside and isinstance(node.value, str) and node.value:
        yield node


def possible(space: Space, listed: list[dict[str, Any]], *keys: str) -> set[tuple[Any, ...]]:
    """The combinations of values that `keys` may take, with None for a key that is not set."""
    found: set[tuple[Any, ...]] = set()
    for fixed in [{}, *listed]:
        for variant in space.best_variants(fixed):
            rows: list[tuple[Any, ...]] = [()]
            for key in keys:
                leaf = variant.leaves.get(key)
                options = (
                    [fixed[key]] if key in fixed else leaf.domain.landmarks() if leaf else [None]
                )
                rows = [(*row, option) for row in rows for option in options]
            found.update(rows)
    return found
