"""Reading a spec's YAML tree, and its `data` and `search` sections."""

from pathlib import Path
from typing import Any

from cluster.spec.model_sources import names_own_reader, resolve_origins
from cluster.spec.parsing.hints import hint_for_key
from cluster.spec.parsing.quoted_numbers import unquote_numbers, unquote_share
from cluster.spec.parsing.validation import read_section
from cluster.spec.settings import SearchSettings
from qa_models.dataset import sources, tables
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from qa_models.readers.registry import config_class
from search_spaces import overrides, yaml_io
from search_spaces.overrides import Overrides
from search_spaces.tree import Node, Place
from trainables.state.config import LENGTHS, WARMUP_LENGTHS

_SECTIONS = ("name", "data", "model", "train", "search", "resources", "retrain")


def read_tree(
    source: str | Path | dict[str, Any],
    changes: Overrides,
    label: str,
    moved: dict[str, str] | None,
) -> tuple[Node, str]:
    """The spec's tree, with `changes` applied and every section present, and the spec's name."""
    if isinstance(source, dict):
        root, stem = Node.of(source, Place(label, Path.cwd())), "search"
    else:
        root, stem = yaml_io.load(source), Path(source).stem
    if not isinstance(root.value, dict):
        raise root.place.error("a spec is a mapping with at least `data` and `model`.")
    root.rename(moved or {})
    for key, value in overrides.read_overrides(changes):
        overrides.apply(root, key, value, _accepts, (LENGTHS, WARMUP_LENGTHS))
    for key, node in root.value.items():
        if key not in _SECTIONS:
            hint = "Nest dotted keys." if "." in key else hint_for_key(key, "", _SECTIONS)
            raise node.place.error(f"{key} is not a section of a spec. {hint}")
    for key in _SECTIONS[1:]:
        if key not in root.value or root.value[key].value is None:
            root.value[key] = Node({}, root.place)

    nodes = root.value
    name = nodes["name"].plain() if "name" in nodes else stem
    if isinstance(name, dict | list) or name in (None, ""):
        raise nodes["name"].place.error("name must be a word or a few.")
    resolve_origins(nodes["model"], nodes["train"], nodes["search"])
    unquote_numbers(
        [nodes["model"], nodes["train"], nodes["search"]], names_own_reader(nodes["model"])
    )
    return root, str(name)


def _accepts(model: Any, key: str) -> bool:
    """Whether a branch with this `model.name` has the setting that `--set` names."""
    if not isinstance(model, str) or not key.startswith("model."):
        return True
    try:
        return key.removeprefix("model.") in config_class(model).model_fields
    except InputError:  # which is reported later, with its place
        return True


def data_config(node: Node) -> tuple[DataConfig, list[str]]:
    """The `data` section, with absolute paths and files for its tables, and notes on those."""
    unquote_share(node)
    notes = _store_tables(node) if isinstance(node.value, dict) else []
    data = read_section(DataConfig, "data", node).with_paths(
        lambda role, source: sources.absolute_source(source, node.value[role].place.folder)
    )
    return data, notes


def _store_tables(data: Node) -> list[str]:
    """Put a file's path in the place of each table that was given in Python."""
    found: dict[str, Node] = {}
    for role in ("train", "validation", "test"):
        node = data.value.get(role, Node(None, data.place))
        is_list = isinstance(node.value, list) and not tables.is_table(node.plain())
        parts = {f"[{n}]": each for n, each in enumerate(node.value)} if is_list else {"": node}
        found |= {f"data.{role}{n}": p for n, p in parts.items() if tables.is_table(p.plain())}
    notes = []
    for label, node in found.items():
        others = {key: each for key, each in data.value.items() if key == "columns"}
        given = Node(others | {"train": Node(label, data.place)}, data.place)
        columns = read_section(DataConfig, "data", given).columns or {}
        node.value, remarks = tables.store_table(node.plain(), label, columns)
        notes += [f"{label}: {remark}" for remark in remarks]
    return notes


def search_settings(node: Node) -> SearchSettings:
    """The `search` section, with absolute paths to earlier runs."""
    search = read_section(SearchSettings, "search", node)

    def anchored(run: str, place: Place) -> str:
        return run if "://" in run else str(place.folder / Path(run).expanduser())

    runs: dict[str, Any] = {}
    if search.start_from:
        runs["start_from"] = anchored(search.start_from, node.value["start_from"].place)
    if search.learn_from:
        place = node.value["learn_from"].place
        runs["learn_from"] = list(dict.fromkeys(anchored(run, place) for run in search.learn_from))
        if search.sampler != "guided":
            raise place.error(
                f"search.learn_from: only the guided sampler learns from earlier runs, so "
                f"search.sampler cannot be {search.sampler}."
            )
    return search.model_copy(update=runs)
