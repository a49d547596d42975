"""Validate a search space before any trial: find mistakes, and values that fit no config."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from search_spaces.display import show
from search_spaces.errors import SpecError
from search_spaces.space import Config, Space, Variant, random_chooser
from search_spaces.tree import Place

_TRIES = 400


@dataclass(frozen=True)
class Problem:
    """Why a config is not valid."""

    keys: tuple[str, ...]  # the settings involved; the error points at the first
    message: str
    # A conflict is between settings that are each valid, and a search skips such configs. Any
    # other problem is a mistake in the spec.
    conflict: bool = False
    never: str = ""  # the message if every config conflicts; {0}, {1} are the keys' domains
    tolerated: bool = False  # whether a spec may list a value that conflicts in every config


Validator = Callable[[Config], Problem | None]


def audit(space: Space, validate: Validator, fallback: Place) -> list[str]:
    """Raise the first mistake in `space`. Return notes on values that will never be run."""
    notes = [note for variant in space.variants for note in _audit(variant, validate, fallback)]
    return list(dict.fromkeys(notes))


def audit_fixed(space: Space, fixed: Config, validate: Validator, place: Place) -> None:
    """Raise unless some valid config has the `fixed` values, which were written at `place`."""
    choose = random_chooser(random.Random(0))
    for _ in range(_TRIES):
        if (problem := validate(space.draw(choose, fixed))) is None:
            return
    raise place.error(problem.message if problem else "")


def _audit(variant: Variant, validate: Validator, fallback: Place) -> Iterator[str]:
    choose = random_chooser(random.Random(0))

    def error(problem: Problem, message: str) -> SpecError:
        leaves = [variant.leaves[key] for key in problem.keys if key in variant.leaves]
        return (leaves[0].place if leaves else fallback).error(message)

    def find_conflict(fixed: Config, tries: int) -> Problem | None:
        """None if some config with the `fixed` values is valid, or else the last conflict."""
        if not fixed and variant.size() <= tries:
            configs = variant.grid()
        else:
            configs = (variant.draw(choose, fixed) for _ in range(tries))
        problem = None
        for config in configs:
            if (problem := validate(config)) is None:
                return None
            if not problem.conflict:
                raise error(problem, problem.message)
        return problem

    if problem := find_conflict({}, 10 * _TRIES):
        leaves = [variant.leaves.get(key) for key in problem.keys]
        if problem.never and all(leaves) and any(leaf and leaf.searched for leaf in leaves):
            never = problem.never.format(*(leaf.domain for leaf in leaves if leaf))
            raise error(problem, f"{problem.keys[0]}: {never}.")
        raise error(problem, problem.message)
    for key, leaf in variant.leaves.items():
        if not leaf.searched:
            continue
        for value in leaf.value.landmarks():
            if problem := find_conflict({key: value}, _TRIES):
                if not problem.tolerated:
                    raise error(problem, problem.message)
                yield f"{leaf.place.label}: {key} = {show(value)} fits no config and is never run."
