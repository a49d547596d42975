"""Values under which training breaks more often. A broken trial has no F1 for the regression."""

from math import comb
from typing import Any, NamedTuple

from qatune.analysis.stats.evidence import Evidence

_FALSE_ALARMS = 0.005  # for all values of all settings together


class Fragile(NamedTuple):
    key: str
    value: Any
    broke: int
    trials: int
    others_broke: int
    others: int


def fragile_values(evidence: Evidence) -> list[Fragile]:
    """By Fisher's exact test, and one for each setting at most. The rate has a check of its own."""
    judged = [t for t in evidence.trials if t.state != "failed" and (t.evaluations or t.broken)]
    # Above every rate that trained soundly, the rate is explanation enough.
    highest = max((t.config["train.lr"] for t in judged if not t.broken), default=0)
    judged = [t for t in judged if t.config["train.lr"] <= highest or not t.unstable]
    broken = {trial.number for trial in judged if trial.broken}
    tested = []
    for key in evidence.settings if broken else ():
        levels = evidence.levels(key)
        values = {t.number: levels[t.number][1] for t in judged if t.number in levels}
        for value in dict.fromkeys(values.values()) if key != "train.lr" else ():
            own = {number for number in values if values[number] == value}
            others = values.keys() - own
            counts = len(own & broken), len(own), len(others & broken), len(others)
            tested.append(Fragile(key, value, *counts))
    clear = [each for each in tested if _chance(each) * len(tested) < _FALSE_ALARMS]
    return list({each.key: each for each in sorted(clear, key=_chance, reverse=True)}.values())


def _chance(counts: Fragile) -> float:
    """That so many of the broken trials, or more, would have this value by luck."""
    broken = counts.broke + counts.others_broke
    ways = (
        comb(counts.trials, own) * comb(counts.others, broken - own)
        for own in range(counts.broke, broken + 1)
    )
    return sum(ways) / comb(counts.trials + counts.others, broken)
