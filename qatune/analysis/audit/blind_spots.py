"""Blind spots: parts of the space with too few trials for any finding to cover them."""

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
_MAX_BLIND_SPOT_TRIALS = 1
_MIN_TRIALS_PER_PART = 3  # on average; in a smaller search, empty parts are expected


class BlindSpot(NamedTuple):
    key: str
    value: Any  # in the middle, if it is a part of a range
    label: str


def blind_spots(evidence: Evidence) -> list[BlindSpot]:
    """Find the blind spots in the best trial's branch of the space.

    Those of the learning rate come first, and those of the other settings are interleaved.
    """
    judged = evidence.with_outcome
    if not judged or judged[0].broken:
        return []
    leaves, by_key = evidence.space.best_variants(judged[0].config)[0].leaves, []
    unstable = min((t.config["train.lr"] for t in judged if t.unstable), default=math.inf)
    for key in leaves:
        tried = [trial.config[key] for trial in judged if key in trial.config]
        parts = list(_parts(leaves[key].domain, tried)) if leaves[key].searched else []
        if key != "train.seed" and len(tried) >= _MIN_TRIALS_PER_PART * len(parts):
            spots = [
                BlindSpot(key, value, label)
                for value, label, n in parts
                if n <= _MAX_BLIND_SPOT_TRIALS and value not in evidence.info.dropped
            ]
            by_key.append([each for each in spots if key != "train.lr" or each.value < unstable])
    interleaved = [spot for turn in zip_longest(*by_key) for spot in turn if spot]
    return sorted(interleaved, key=lambda spot: spot.key != "train.lr")


def _parts(domain: Distribution, tried: list[Any]) -> Iterator[tuple[Any, str, int]]:
    """Split a domain into parts. Yields a representative value, a label and a trial count."""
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
