"""The whole spec: loaded, overridden and checked before anything runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cluster.spec.data_defaults import FROM_THE_DATA, DataDefaults
from cluster.spec.hints import hint_for_key
from cluster.spec.model_size import check_model_size
from cluster.spec.model_sources import names_own_reader, possible, resolve_origins
from cluster.spec.quoted_numbers import unquote_numbers, unquote_share
from cluster.spec.settings import DEFAULT_TRIALS, Resources, SearchSettings
from cluster.spec.validation import judge, read_section
from qa_models.data.files.base_models import base_model_folder
from qa_models.data.tokenization.subwords import needs_sentencepiece
from qa_models.dataset import sources
from qa_models.dataset.config import DataConfig
from qa_models.errors import InputError
from qa_models.reader import WORDS
from qa_models.readers.pretrained import PretrainedConfig
from qa_models.readers.registry import config_class
from search_spaces import overrides, rules, yaml_io
from search_spaces.overrides import Overrides
from search_spaces.space import Config, Leaf, Space, Variant
from search_spaces.tree import Node, Place, flatten, nest
from trainables.state.config import LENGTHS, WARMUP_LENGTHS, Length, TrainConfig, TrialConfig

SpecSource = str | Path | dict[str, Any]
_SECTIONS = ("name", "data", "model", "train", "search", "resources", "retrain")
MAX_GRID = 100_000


@dataclass(frozen=True)
class Spec:
    name: str
    data: DataConfig
    space: Space
    search: SearchSettings
    resources: Resources
    retrain: Length
    root: Node
    needs: DataDefaults | None = None  # known once there is a plan, or a run

    @property
    def slug(self) -> str:
        """The name as a folder, a job or a Kubernetes object may have it."""
        return slug_of(self.name)

    def place(self, dotted: str) -> Place:
        return self.root.nearest(tuple(dotted.split("."))).place

    @property
    def has_size_limits(self) -> bool:
        """A run that is older than the limits goes on without them."""
        return self.data.version > 1

    def problem(self, config: Config, train_questions: int | None) -> rules.Problem | None:
        """Why a config is not valid, if it is not."""
        return judge(config, train_questions, self.needs, self.has_size_limits)

    def audit(self, train_questions: int | None = None) -> list[str]:
        """Refuse mistakes in the space and the listed configs, and return notes on the rest."""
        valid = partial(self.problem, train_questions=train_questions)
        notes = rules.audit(self.space, valid, self.place("model"))
        if self.has_size_limits:
            check_model_size(self.space, {})
        for node in self._listed_nodes():
            fixed = flatten(node.plain())
            for key in (key for key in fixed if key.removeprefix("train.") in LENGTHS):
                self._refuse_other_length(key, fixed[key], node.place)
            if "train.batch_size" in fixed and "train.steps" in self.space.variants[0].leaves:
                self._refuse_other_batch_size(fixed["train.batch_size"], node.place)
            rules.audit_fixed(self.space, fixed, valid, node.place)
            if self.has_size_limits:
                check_model_size(self.space, fixed, node.place)
        return notes

    def typed(self, config: Config) -> TrialConfig:
        """A valid config of the space, with what the data decides and the defaults filled in."""
        return TrialConfig.from_flat((self.needs or DataDefaults()).complete(config))

    def listed(self) -> list[Config]:
        """The configs to try first, the reference leading. Each may leave keys to the sampler."""
        return [flatten(node.plain()) for node in self._listed_nodes()]

    def extra_packages(self) -> list[str]:
        """What its trials import, beyond qatune's requirements."""
        if any(needs_sentencepiece(base_model_folder(start)) for start in self.starts()):
            return ["transformers", "sentencepiece", "protobuf"]
        return ["transformers"] if self.tokenizers() - {WORDS} else []

    def starts(self) -> list[str]:
        """The saved models and the encoders that trials may start from."""
        found = {saved or tokenizer for tokenizer, saved in self._beginnings()}
        return sorted(found - {WORDS})

    def tokenizers(self) -> set[str]:
        return {tokenizer for tokenizer, _ in self._beginnings()}

    def _beginnings(self) -> set[tuple[str, str | None]]:
        found = possible(
            self.space, self.listed(), "model.name", "model.encoder", "train.init_from"
        )
        default = PretrainedConfig().encoder
        return {
            ((encoder or default) if name == "pretrained" else WORDS, saved)
            for name, encoder, saved in found
        }

    def _listed_nodes(self) -> list[Node]:
        reference = [self.root.nearest(("search", "reference"))] if self.search.reference else []
        return reference + (
            self.root.nearest(("search", "first")).value if self.search.first else []
        )

    def _refuse_other_length(self, key: str, value: Any, place: Place) -> None:
        searched = [k for k in self.space.searched_keys() if k.removeprefix("train.") in LENGTHS]
        if not searched:
            raise place.error(f"{key} is the same for every trial. Remove it here.")
        if key not in searched:
            raise place.error(f"{key}: the space gives the length as {searched[0]}. Use that.")
        low, high = (getattr(self.length(end), key.removeprefix("train.")) for end in (min, max))
        if type(value) not in (int, float) or not low <= value <= high:
            raise place.error(f"{key} must lie from {low:g} to {high:g}, as in the space.")

    def _refuse_other_batch_size(self, batch_size: Any, place: Place) -> None:
        if batch_size != self.length().batch_size:
            raise place.error("another batch size needs the length in train.examples, not steps.")

    def length(self, extreme: Callable[..., Any] = max) -> TrainConfig:
        """The longest trial's length, or the shortest's by `min`. Steps come with a batch size."""
        given: dict[str, Any] = {}
        for key in [*LENGTHS, "batch_size"]:
            leaves = [variant.leaves.get(f"train.{key}") for variant in self.space.variants]
            values = [
                v for leaf in leaves if leaf for v in leaf.domain.landmarks() if v is not None
            ]
            if values and (key in LENGTHS or "steps" in given):
                given[key] = extreme(values)
        windows = possible(self.space, self.listed(), "train.windows_per_question")
        decided = (self.needs or DataDefaults()).lengths(
            dict.fromkeys(self.space.variants[0].leaves)
        )
        usual = decided["train.windows_per_question"]
        counts = (n if isinstance(n, int) and n > 0 else usual for (n,) in windows)
        given["windows_per_question"] = extreme(counts)
        if "train.epochs" in decided and not given.keys() & set(LENGTHS):
            given["epochs"] = decided["train.epochs"]
        return TrainConfig(**given, warmup="none")

    def single(self) -> TrialConfig:
        """The one config of a spec that searches nothing."""
        if self.space.size() > 1:
            keys = self.space.searched_keys()
            place = next(
                (v.leaves[k].place for v in self.space.variants for k in keys if k in v.leaves),
                self.place("model"),
            )
            raise place.error(
                f"one training needs one config, but this spec searches "
                f"{', '.join(keys) or 'a one_of'}. Fix each with --set, or run `qatune search`."
            )
        return self.typed(next(self.space.grid()))

    def plain(self) -> dict[str, Any]:
        """The spec with absolute paths and the defaults filled in; loading it gives it back."""
        return {
            "name": self.name,
            "data": self.data.model_dump(),
            **with_defaults({name: self.root.value[name].plain() for name in ("model", "train")}),
            "search": self.search.model_dump(),
            "resources": self.resources.model_dump(),
            "retrain": self.retrain.model_dump(exclude_none=True),
        }


def slug_of(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:32].strip("-") or "search"


def load_spec(
    source: SpecSource,
    changes: Overrides = (),
    label: str = "spec",
    moved: dict[str, str] | None = None,
) -> Spec:
    """Load a file, a preset or a dict (which errors call `label`), and apply `--set` changes.

    `moved` gives a new path for each of the spec's that is gone.
    """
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
    spec = Spec(
        name=str(name),
        data=_data_config(nodes["data"]),
        space=Space({"model": nodes["model"], "train": nodes["train"]}),
        search=_search_settings(nodes["search"]),
        resources=read_section(Resources, "resources", nodes["resources"]),
        retrain=read_section(Length, "retrain", nodes["retrain"]),
        root=root,
    )
    _check_length(spec)
    spec.audit()
    return _with_budget(_with_rung_metric(spec))


def single_spec(
    name: str, data: DataConfig, config: TrialConfig, resources: Resources
) -> dict[str, Any]:
    """A spec with no distributions left, as a winner is exported."""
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


def _accepts(model: Any, key: str) -> bool:
    if not isinstance(model, str) or not key.startswith("model."):
        return True
    try:
        return key.removeprefix("model.") in config_class(model).model_fields
    except InputError:  # which is reported later, with its place
        return True


def _data_config(node: Node) -> DataConfig:
    unquote_share(node)
    data = read_section(DataConfig, "data", node)
    paths = data.paths()
    return data.model_copy(
        update={k: sources.absolute_source(v, node.value[k].place.folder) for k, v in paths.items()}
    )


def _search_settings(node: Node) -> SearchSettings:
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


def _check_length(spec: Spec) -> None:
    """Trials may differ in length, but all give it in one unit."""

    def given(variant: Variant) -> dict[str, Leaf]:
        leaves = {key: variant.leaves.get(f"train.{key}") for key in LENGTHS}
        return {key: leaf for key, leaf in leaves.items() if leaf and leaf.value is not None}

    first = given(spec.space.variants[0])
    for variant in spec.space.variants:
        for key, leaf in (first | given(variant)).items():
            if given(variant).keys() != first.keys() or None in leaf.domain.landmarks():
                raise leaf.place.error(
                    f"train.{key} is given for only some trials. Give every trial's length in the "
                    "same unit."
                )
    sizes = [variant.leaves.get("train.batch_size") for variant in spec.space.variants]
    varied = "train.batch_size" in spec.space.searched_keys() or (any(sizes) and not all(sizes))
    if "steps" in first and varied:
        raise spec.place("train.steps").error(
            "train.steps cannot be used while batch_size is searched, since trials would see "
            "different amounts of data. Give train.examples or train.epochs."
        )


def _with_rung_metric(spec: Spec) -> Spec:
    """A loss depends on how many tokens a text is cut into, so only F1 and EM compare them."""
    search = spec.search
    if len(spec.tokenizers()) == 1:
        if search.scheduler != "planned" or "rung_metric" in search.model_fields_set:
            return spec
        return replace(spec, search=search.model_copy(update={"rung_metric": "both"}))
    for key in ("metric", "rung_metric"):
        if key in search.model_fields_set and getattr(search, key) in ("loss", "both"):
            raise spec.place(f"search.{key}").error(
                f"search.{key}: losses do not compare across tokenizers, and this space has "
                f"{' and '.join(sorted(spec.tokenizers()))}. Use f1."
            )
    chosen = search.rung_metric if "rung_metric" in search.model_fields_set else search.metric
    return replace(spec, search=search.model_copy(update={"rung_metric": chosen}))


def _with_budget(spec: Spec) -> Spec:
    search = spec.search
    if search.sampler == "grid":
        for variant in spec.space.variants:
            for key, leaf in variant.leaves.items():
                if leaf.domain.values() is None:
                    raise leaf.place.error(
                        f"{key}: a grid cannot list the range {leaf.value}. Use a choice."
                    )
        if spec.space.size() > MAX_GRID:
            raise spec.place("search.sampler").error(
                f"the grid has {spec.space.size():,} configs, over {MAX_GRID:,}. Use guided."
            )
    elif not search.trials and not search.time:
        return replace(spec, search=search.model_copy(update={"trials": DEFAULT_TRIALS}))
    return spec


def with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    """A plain spec with every setting under `model` and `train`, but those the data decides."""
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
