"""The parts of the space that a search hardly tried, so that no finding speaks for them."""

import math
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np

from qatune.analysis.labels import Labels
from qatune.analysis.selection import is_number
from qatune.analysis.stats.evidence import Evidence
from search_spaces.distributions import Distribution, Range

_PARTS, _MAX_STEPS = 4, 8  # a range with more steps is cut into so many parts
_HARDLY = 1  # trials
_TRIALS_A_PART = 3  # in a smaller search, it is no news that some parts have so few


class BlindSpot(NamedTuple):
    key: str
    value: Any  # in the middle, if it is a part of a range
    label: str


def blind_spots(evidence: Evidence) -> list[BlindSpot]:
    """In the leader's branch of the space. The rate's come first, then the others' in turn."""
    judged = [t for t in evidence.trials if t.state != "failed" and (t.evaluations or t.broken)]
    if not judged or judged[0].broken:
        return []
    leaves, by_key = evidence.space.best_variants(judged[0].config)[0].leaves, []
    unstable = min((t.config["train.lr"] for t in judged if t.unstable), default=math.inf)
    for key in leaves:
        tried = [trial.config[key] for trial in judged if key in trial.config]
        parts = list(_parts(leaves[key].domain, tried)) if leaves[key].searched else []
        if key != "train.seed" and len(tried) >= _TRIALS_A_PART * len(parts):
            spots = [BlindSpot(key, value, label) for value, label, n in parts if n <= _HARDLY]
            by_key.append([each for each in spots if key != "train.lr" or each.value < unstable])
    turns = [spot for turn in zip_longest(*by_key) for spot in turn if spot]
    return sorted(turns, key=lambda spot: spot.key != "train.lr")


def _parts(domain: Distribution, tried: list[Any]) -> Iterator[tuple[Any, str, int]]:
    """Each with a value that stands for it, its name, and how many trials it had."""
    values = domain.values()
    if values is not None and (len(values) <= _MAX_STEPS or not isinstance(domain, Range)):
        label = Labels(values)
        yield from ((value, label(value), tried.count(value)) for value in values)
    elif isinstance(domain, Range):
        spaced = np.geomspace if domain.log else np.linspace
        marks = spaced(domain.low, domain.high, 2 * _PARTS + 1).tolist()
        marks = [round(mark) for mark in marks] if domain.integer else marks
        label = Labels(marks)
        for middle, (low, high) in zip(marks[1::2], pairwise(marks[::2]), strict=True):
            count = sum(is_number(value) and low <= value <= high for value in tried)
            yield middle, f"{label(low)} to {label(high)}", count
