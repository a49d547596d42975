"""Find the searched settings and choices that have no effect, and stop searching them.

A setting's values are compared in many configs of a variant of the space: all of a small variant,
and a sample of a large one. The rules of `Equivalence` are thresholds, so the two ends of a range
stand for all of it.
"""

import random
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cluster.spec.equivalence import Equivalence
from cluster.spec.spec import Spec
from qa_models.dataset.prepared import PreparedData
from search_spaces.display import show_exactly
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config, Leaf, Variant
from trainables.state.config import LENGTHS, TrialConfig

_MAX_PROBES = 300
# These are fixed at their largest value, which is the safest for texts that come later.
_LENGTH_LIMITS = ("model.window", "model.max_question", "model.max_answer")


class _Alike(NamedTuple):
    """Values of one setting that give the same training, whatever the other settings are."""

    values: tuple[Any, ...]
    reason: str
    fixed: Config  # if these are all its values, the setting and the value to keep; else empty


def without_no_effect(spec: Spec, data: PreparedData, keep_space: bool) -> tuple[Spec, list[str]]:
    """The spec with each such setting fixed at one value, and a note for each finding.

    A resumed run has `keep_space`, and goes on with the space that it began with.
    """
    prober, written = _Prober(spec, data), spec.space.as_written
    found = [prober.findings(variant) for variant in written.variants]
    if not keep_space:
        fixed = [{k: v for _, alike in each for k, v in alike.fixed.items()} for each in found]
        spec = replace(spec, space=written.with_fixed(fixed))

    # A leaf outside a `one_of` is in several variants, and may have an effect in only some.
    where: dict[tuple[str, Leaf, str], list[Variant]] = defaultdict(list)
    for variant, now, findings in zip(written.variants, spec.space.variants, found, strict=True):
        for key, alike in findings:
            where[key, variant.leaves[key], _verdict(alike, now.leaves[key])].append(variant)
    notes = []
    for (key, leaf, verdict), variants in where.items():
        everywhere = len(variants) == sum(v.leaves.get(key) == leaf for v in written.variants)
        scope = "" if everywhere else f" in {_branch_names(variants, written.variants, key)}"
        notes.append(f"{leaf.place.label}: {key}{scope}{verdict}")
    return spec, notes + list(prober.branch_notes(spec.space.variants))


def _verdict(alike: _Alike, leaf: Leaf) -> str:
    if leaf.written:
        value = show_exactly(leaf.value)
        return f" makes no difference, since {alike.reason}. It stays at {value}, unsearched."
    if alike.fixed:
        return f" makes no difference, since {alike.reason}."
    values = " and ".join(map(show_exactly, alike.values))
    return f": {values} give the same training, since {alike.reason}. Only one is run."


def _branch_names(some: Sequence[Variant], every: Sequence[Variant], key: str) -> str:
    """Names for `some` variants: of single branches, if those cover exactly them."""
    having = [variant for variant in every if key in variant.leaves]
    taken = dict.fromkeys(name for variant in some for name in _branches(variant))
    whole = [n for n in taken if all(v in some for v in having if n in _branches(v))]
    if all(set(whole) & set(_branches(variant)) for variant in some):
        return " and ".join(whole)
    return " and ".join(" with ".join(_branches(variant)) for variant in some)


def _branches(variant: Variant) -> list[str]:
    """As `--set` names them, such as `train.one_of.1`."""
    names = (f"{name}.{number}" for name, (number, _) in variant.branches.items())
    return [name.replace("[", ".one_of.").replace("]", "") for name in names]


class _Prober:
    def __init__(self, spec: Spec, data: PreparedData) -> None:
        self._spec, self._written, self._questions = spec, spec.space.as_written, len(data.train)
        self._equivalence = Equivalence(data, spec.resources)

    def findings(self, variant: Variant) -> list[tuple[str, _Alike]]:
        """Each setting is judged with the earlier ones fixed, so that no training is lost."""
        found: list[tuple[str, _Alike]] = []
        listed = [c for c in self._spec.listed() if variant in self._written.best_variants(c)]
        for key in [key for key, leaf in variant.leaves.items() if leaf.searched]:
            for alike in self._alike(key, variant):
                narrowed = variant.with_fixed(alike.fixed)
                if all(self._can_complete(config, narrowed) for config in listed):
                    found.append((key, alike))
                    variant = narrowed
        return found

    def _can_complete(self, listed: Config, variant: Variant) -> bool:
        """Whether a config of `search.first` or `search.reference` is valid in the variant."""
        return any(self._resolve(probe | listed) for probe in _probes(variant))

    def branch_notes(self, variants: Sequence[Variant]) -> Iterator[str]:
        """Notes on variants that hold the same trainings as an earlier one."""
        if len(variants) < 2:
            return
        by_first: dict[Hashable, Variant] = {}
        for variant in variants:
            ours = self._identities(variant)
            other = by_first.setdefault(next(ours, None) or id(variant), variant)
            if other is not variant and {*self._identities(variant)} == {*self._identities(other)}:
                first, second = (
                    " with ".join(name for name in _branches(a) if name not in _branches(b))
                    for a, b in ((other, variant), (variant, other))
                )
                place = self._spec.place(first.partition(".")[0])
                yield f"{place.label}: {first} and {second} give the same trainings."

    def _identities(self, variant: Variant) -> Iterator[Hashable]:
        configs = filter(None, map(self._resolve, _probes(variant)))
        return map(self._equivalence.identity, configs)

    def _resolve(self, config: Config) -> TrialConfig | None:
        return None if self._spec.problem(config, self._questions) else self._spec.typed(config)

    def _alike(self, key: str, variant: Variant) -> Iterator[_Alike]:
        """Begin with all values in one group, and split it wherever a probe tells them apart."""
        domain = variant.leaves[key].domain
        values = tuple(dict.fromkeys(domain.landmarks()))
        if len(values) < 2:
            return
        groups, rows = [values], list[dict[Any, TrialConfig]]()
        for probe in _probes(variant.with_fixed({key: values[0]})):
            tried = {v: self._resolve(probe | {key: v}) for group in groups for v in group}
            row = {value: config for value, config in tried.items() if config}
            # Where only one end of a range is valid, the other says nothing of the values between.
            if not isinstance(domain, Choice) and len(row) == 1:
                return
            rows.append(row)
            groups = [part for group in groups for part in self._split(group, row)]
            if not groups:
                return
        for group in groups:
            valid = [{v: row[v] for v in group if v in row} for row in rows]
            valid = [row for row in valid if row]
            compared = [config for row in valid if len(row) > 1 for config in row.values()]
            rules = (self._equivalence.equivalents(config).get(key) for config in compared)
            reason = ", or ".join(dict.fromkeys(rule.reason for rule in rules if rule))
            always_valid = tuple(value for value in group if all(value in row for row in valid))
            # The rungs are set by the lengths that the spec gives, so those stay as they are.
            can_fix = group == values and key.removeprefix("train.") not in LENGTHS
            if reason and always_valid and can_fix:
                kept = self._value_to_keep(key, domain, always_valid, compared[0])
                yield _Alike(group, reason, {key: kept})
            elif reason and len(always_valid) > 1:
                yield _Alike(always_valid, reason, {})

    def _split(self, group: tuple[Any, ...], row: dict[Any, TrialConfig]) -> list[tuple[Any, ...]]:
        """The parts of a group that still have several values. An invalid one splits nothing."""
        parts = defaultdict(list)
        for value in group:
            parts[self._equivalence.identity(row[value]) if value in row else None].append(value)
        if len(parts.keys() - {None}) <= 1:
            return [group]
        return [tuple(part) for part in parts.values() if len(part) > 1]

    @staticmethod
    def _value_to_keep(
        key: str, domain: Distribution, valid: tuple[Any, ...], config: TrialConfig
    ) -> Any:
        """The setting's default if the spec allows it, and else the first value."""
        if key in _LENGTH_LIMITS:
            return max(valid)
        section, _, name = key.partition(".")
        default = type(getattr(config, section)).model_fields[name].default
        allowed = valid if isinstance(domain, Choice) else domain
        return default if default in allowed else valid[0]


def _probes(variant: Variant) -> Iterator[Config]:
    """All configs of a small variant. Of a large one, a sample that is often at a range's ends."""
    if variant.size() <= _MAX_PROBES:
        return variant.grid()
    rng = random.Random(0)

    def choose(_name: str, domain: Distribution) -> Any:
        return rng.choice(domain.landmarks()) if rng.random() < 2 / 3 else domain.sample(rng)

    return (variant.draw(choose) for _ in range(_MAX_PROBES))
