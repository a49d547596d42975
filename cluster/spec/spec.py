"""`Spec`, a validated spec, and `load_spec`, which makes one from a file, a preset or a dict."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from cluster.spec.auto_encoder import expand_auto, has_auto
from cluster.spec.data_defaults import DataDefaults
from cluster.spec.model_size import check_model_size
from cluster.spec.model_sources import possible, without_starts
from cluster.spec.parsing.sections import data_config, read_tree, search_settings
from cluster.spec.parsing.validation import judge, read_section
from cluster.spec.plain_specs import with_defaults
from cluster.spec.settings import DEFAULT_TRIALS, Resources, SearchSettings
from cluster.spec.trial_length import check_length_units, check_listed_length, trial_length
from qa_models.data.files.base_models import base_model_folder
from qa_models.data.tokenization.subwords import needs_sentencepiece
from qa_models.dataset.config import DataConfig
from qa_models.reader import WORDS
from qa_models.readers.pretrained import PretrainedConfig
from search_spaces import rules
from search_spaces.overrides import Overrides
from search_spaces.space import Config, Space
from search_spaces.tree import Node, Place, flatten
from trainables.state.config import Length, TrainConfig, TrialConfig

SpecSource = str | Path | dict[str, Any]
MAX_GRID = 100_000


@dataclass(frozen=True)
class Spec:
    """A validated spec. `root` is its YAML tree, which knows each value's file and line."""

    name: str
    data: DataConfig
    space: Space
    search: SearchSettings
    resources: Resources
    retrain: Length
    root: Node
    needs: DataDefaults | None = None  # defaults that depend on the data; None until it is read
    notes: tuple[str, ...] = ()  # from loading it
    is_encoder_auto: bool = False  # as it was written; `root` has the models that this stood for
    dropped: tuple[str, ...] = ()  # base models that the search has taken out of `space`

    @property
    def slug(self) -> str:
        """The name in a form that is valid for a folder, a job or a Kubernetes object."""
        return slug_of(self.name)

    @property
    def readers(self) -> set[str]:
        """Every value that `model.name` can take."""
        names = (variant.leaves["model.name"].domain for variant in self.space.variants)
        return {name for domain in names for name in domain.landmarks()}

    def place(self, dotted: str) -> Place:
        """Where a setting was written, for error messages."""
        return self.root.nearest(tuple(dotted.split("."))).place

    @property
    def has_size_limits(self) -> bool:
        """False for a run of release 0.1.0, which had no size limits and resumes without them."""
        return self.data.version > 1

    def problem(self, config: Config, train_questions: int | None) -> rules.Problem | None:
        """Why a config is invalid, or None if it is valid."""
        return judge(config, train_questions, self.needs, self.has_size_limits)

    def audit(self, train_questions: int | None = None) -> list[str]:
        """Validate the space and the listed configs. Returns notes on values that never run."""
        space = self.space.as_written
        valid = partial(self.problem, train_questions=train_questions)
        notes = rules.audit(space, valid, self.place("model"))
        if self.has_size_limits:
            check_model_size(space, {})
        for node in self._listed_nodes():
            fixed = flatten(node.plain())
            check_listed_length(space, fixed, node.place)
            rules.audit_fixed(space, fixed, valid, node.place)
            if self.has_size_limits:
                check_model_size(space, fixed, node.place)
        return notes

    def typed(self, config: Config) -> TrialConfig:
        """A valid flat config as a `TrialConfig`, with all its defaults filled in."""
        return TrialConfig.from_flat((self.needs or DataDefaults()).complete(config))

    def listed(self) -> list[Config]:
        """The configs of `search.reference` and then `search.first`. They may be partial."""
        return [flatten(node.plain()) for node in self._listed_nodes()]

    def extra_packages(self) -> list[str]:
        """The optional packages that the trials need."""
        if any(needs_sentencepiece(base_model_folder(start)) for start in self.starts()):
            return ["transformers", "sentencepiece", "protobuf"]
        return ["transformers"] if self.tokenizers() - {WORDS} else []

    def starts(self) -> list[str]:
        """The saved models and the encoders that trials may start from."""
        return sorted(self.searched_starts().union(self.dropped))

    def searched_starts(self) -> set[str]:
        """`starts` without those that were dropped."""
        return {saved or name for name, saved in self._tokenizers_and_saved_models()} - {WORDS}

    def without_starts(self, names: Collection[str]) -> "Spec":
        """The spec with these base models taken out of its choices. Its data stays the same."""
        if not (dropped := tuple(name for name in self.starts() if name in names)):
            return self
        nodes = {key: without_starts(self.root.value[key], dropped) for key in ("model", "train")}
        space = Space(nodes).with_fixed(self.space.fixed_values())
        return replace(self, space=space, dropped=dropped)

    def tokenizers(self) -> set[str]:
        return {tokenizer for tokenizer, _ in self._tokenizers_and_saved_models()}

    def _tokenizers_and_saved_models(self) -> set[tuple[str, str | None]]:
        """Each pair of a tokenizer and a `train.init_from` that a trial may have."""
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

    def length(self, extreme: Callable[..., Any] = max) -> TrainConfig:
        """The length settings of the longest trial or, with `min`, of the shortest."""
        return trial_length(self.space, self.listed(), self.needs, extreme)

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
        """The spec as a dict that `load_spec` reads, with absolute paths and all defaults."""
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

    `moved` maps paths in the spec that no longer exist to their new places.
    """
    root, name = read_tree(source, changes, label, moved)
    nodes = root.value
    data, notes = data_config(nodes["data"])
    search, is_encoder_auto = search_settings(nodes["search"]), has_auto(nodes["model"])
    notes += expand_auto(nodes["model"], data, search.limits.parameters)
    spec = Spec(
        name=name,
        data=data,
        space=Space({"model": nodes["model"], "train": nodes["train"]}),
        search=search,
        resources=read_section(Resources, "resources", nodes["resources"]),
        retrain=read_section(Length, "retrain", nodes["retrain"]),
        root=root,
        notes=tuple(notes),
        is_encoder_auto=is_encoder_auto,
    )
    check_length_units(spec.space, spec.place("train.steps"))
    spec.audit()
    return _with_budget(_with_rung_metric(spec))


def _with_rung_metric(spec: Spec) -> Spec:
    """Fill in the default `search.rung_metric`.

    A loss depends on the tokenizer, so a space with several tokenizers is ranked by F1 or EM.
    """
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
    """Check that a grid can be listed. For other samplers, fill in the default budget."""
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
