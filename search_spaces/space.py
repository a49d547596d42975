"""A search space: settings under dotted keys, some of them only inside a branch of a `one_of`."""

import copy
import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.distributions import Choice, Distribution, Range, parse_leaf
from search_spaces.tree import Node, Place

Config = dict[str, Any]  # flat, with dotted keys
Chooser = Callable[[str, Distribution], Any]

ONE_OF = "one_of"
MAX_VARIANTS = 1000


@dataclass(frozen=True)
class Leaf:
    """One setting of a space: a fixed value or a distribution."""

    name: str  # the key, with the branch it is in: "model[1].heads"
    value: Any  # plain, or a distribution
    place: Place
    written: Distribution | None = None  # if `fixed_at` has put a value in its place

    @property
    def searched(self) -> bool:
        return isinstance(self.value, Choice | Range)

    @property
    def domain(self) -> Distribution:
        return self.value if self.searched else Choice((self.value,))

    def fixed_at(self, value: Any) -> "Leaf":
        """It gets another name, since other variants may still search the leaf of this one."""
        return Leaf(f"{self.name} (fixed)", value, self.place, self.domain)


@dataclass(frozen=True)
class Variant:
    """The space once a branch of each `one_of` is chosen, so nothing in it is conditional."""

    leaves: dict[str, Leaf]
    branches: dict[str, tuple[int, int]]  # for each one_of: the branch taken, and of how many

    def __or__(self, other: "Variant") -> "Variant":
        return Variant(self.leaves | other.leaves, self.branches | other.branches)

    def with_fixed(self, values: Mapping[str, Any]) -> "Variant":
        """A copy in which these searched settings have one value each."""
        fixed = {key: self.leaves[key].fixed_at(value) for key, value in values.items()}
        return Variant(self.leaves | fixed, self.branches)

    def draw(self, choose: Chooser, fixed: Mapping[str, Any] | None = None) -> Config:
        fixed = fixed or {}
        return {
            key: choose(leaf.name, leaf.value) if leaf.searched else leaf.value
            for key, leaf in self.leaves.items()
            if key not in fixed
        } | dict(fixed)

    def size(self) -> float:
        listed = [leaf.domain.values() for leaf in self.leaves.values()]
        if any(values is None for values in listed):
            return math.inf
        # `len` overflows on a range such as that of all seeds.
        return math.prod(v.stop - v.start if isinstance(v, range) else len(v or ()) for v in listed)

    def grid(self) -> Iterator[Config]:
        """Every config of a variant whose size is finite."""
        listed = [leaf.domain.values() or () for leaf in self.leaves.values()]
        return (dict(zip(self.leaves, row, strict=True)) for row in itertools.product(*listed))

    def fit(self, config: Mapping[str, Any]) -> tuple[int, int]:
        """A sort key for how well `config` matches: fixed values first, then searched ones."""
        given = [(leaf, config[key]) for key, leaf in self.leaves.items() if key in config]
        clashes = [
            leaf.searched or leaf.written is not None
            for leaf, value in given
            if value not in (leaf.written or leaf.domain)
        ]
        return -clashes.count(False), len(given) - 2 * len(clashes)


def random_chooser(rng: random.Random) -> Chooser:
    return lambda _name, distribution: distribution.sample(rng)


class Space:
    def __init__(self, sections: Mapping[str, Node]) -> None:
        """Each section maps keys to leaves. A key beside a `one_of` holds in all its branches."""
        self._sections = list(sections)
        self._written: Space | None = None
        self.variants = [Variant({}, {})]
        for key, node in sections.items():
            parts = _variants(node, key, key)
            _check_count(len(self.variants) * len(parts), node)
            self.variants = [left | right for left in self.variants for right in parts]

    @property
    def as_written(self) -> "Space":
        """The space as the spec gives it, before any `with_fixed`."""
        return self._written or self

    def with_fixed(self, values: Sequence[Mapping[str, Any]]) -> "Space":
        """The space with some settings no longer searched. `values` has those of each variant.

        They may come from a stored run, so a value that the space does not search is ignored.
        """
        written = self.as_written
        if len(values) != len(written.variants):
            return written
        space = copy.copy(written)
        space._written, space.variants = written, []
        for variant, given in zip(written.variants, values, strict=True):
            searched = {key: leaf.value for key, leaf in variant.leaves.items() if leaf.searched}
            known = {key: value for key, value in given.items() if value in searched.get(key, ())}
            space.variants.append(variant.with_fixed(known))
        return space

    def fixed_values(self) -> list[Config]:
        """What `with_fixed` has fixed in each variant."""
        return [
            {key: leaf.value for key, leaf in variant.leaves.items() if leaf.written}
            for variant in self.variants
        ]

    def searched_keys(self) -> list[str]:
        leaves = [item for variant in self.variants for item in variant.leaves.items()]
        keys = [key for key in dict(leaves) if self._varies(key)]
        return sorted(keys, key=lambda key: self._sections.index(key.partition(".")[0]))

    def _varies(self, key: str) -> bool:
        leaves = [variant.leaves.get(key) for variant in self.variants]
        if any(leaf and leaf.searched for leaf in leaves):
            return True
        # A fixed value varies only if two branches give the key different values.
        return len({leaf.value for leaf in leaves if leaf and not leaf.written}) > 1

    def draw(self, choose: Chooser, fixed: Mapping[str, Any] | None = None) -> Config:
        """Sample a config. `fixed` values are kept, and select the best-matching branches."""
        variants = self.best_variants(fixed or {})
        decided: set[str] = set()
        while len(variants) > 1:
            name = next(name for name in variants[0].branches if name not in decided)
            decided.add(name)
            open_branches = tuple(sorted({variant.branches[name][0] for variant in variants}))
            branch = choose(name, Choice(open_branches))
            variants = [variant for variant in variants if variant.branches[name][0] == branch]
        return variants[0].draw(choose, fixed)

    def best_variants(self, config: Mapping[str, Any]) -> list[Variant]:
        fits = [variant.fit(config) for variant in self.variants]
        best = max(fits)
        return [variant for variant, fit in zip(self.variants, fits, strict=True) if fit == best]

    def locate(self, config: Mapping[str, Any]) -> dict[str, tuple[Distribution, Any]]:
        """The inverse of `draw`: the choices that give `config`, without values out of range."""
        variant = self.best_variants(config)[0]
        choices: dict[str, tuple[Distribution, Any]] = {
            name: (Choice(tuple(range(count))), branch)
            for name, (branch, count) in variant.branches.items()
        }
        for key, leaf in variant.leaves.items():
            if leaf.searched and key in config and config[key] in leaf.value:
                choices[leaf.name] = (leaf.value, config[key])
        return choices

    def size(self) -> float:
        """How many configs there are, valid or not; infinite with a continuous range."""
        return sum(variant.size() for variant in self.variants)

    def grid(self) -> Iterator[Config]:
        return itertools.chain.from_iterable(variant.grid() for variant in self.variants)


def _variants(node: Node, section: str, name: str) -> list[Variant]:
    if not isinstance(node.value, dict):
        raise node.place.error(f"{section} must hold settings, as `key: value`.")
    shared = Variant(
        {
            f"{section}.{key}": Leaf(
                f"{name}.{key}", parse_leaf(child, f"{section}.{key}"), child.place
            )
            for key, child in node.value.items()
            if key != ONE_OF
        },
        {},
    )
    if ONE_OF not in node.value:
        return [shared]
    branches = node.value[ONE_OF]
    if not isinstance(branches.value, list) or not branches.value:
        raise branches.place.error(f"{section}.{ONE_OF} must list at least one branch.")
    variants = []
    for number, branch in enumerate(branches.value):
        taken = Variant({}, {f"{name}.{ONE_OF}": (number, len(branches.value))})
        for variant in _variants(branch, section, f"{name}[{number}]"):
            for key in variant.leaves.keys() & shared.leaves.keys():
                raise variant.leaves[key].place.error(
                    f"{key} is given twice, here and for all branches at "
                    f"{shared.leaves[key].place.label}. Remove one."
                )
            variants.append(taken | variant | shared)
        _check_count(len(variants), branches)
    return variants


def _check_count(variants: int, node: Node) -> None:
    if variants > MAX_VARIANTS:
        raise node.place.error(f"the branches make more than {MAX_VARIANTS} combinations.")
