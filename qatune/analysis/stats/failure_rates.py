"""Values under which training breaks more often. A broken trial has no F1 for the regression."""

from typing import Any, NamedTuple

from qatune.analysis.stats.evidence import Evidence

_FAMILY_ERROR_RATE = 0.005  # for all values of all settings together


class Fragile(NamedTuple):
    """A value of a setting, with the counts of broken trials that have it and that do not."""

    key: str
    value: Any
    broke: int
    trials: int
    others_broke: int
    others: int


def fragile_values(evidence: Evidence) -> list[Fragile]:
    """Find the values with significantly more broken trials, at most one for each setting.

    The learning rate is left out, since the audit checks it separately.
    """
    judged = evidence.with_outcome
    # Above the highest stable learning rate, the rate alone explains an unstable trial.
    highest = max((t.config["train.lr"] for t in judged if not t.broken), default=0)
    judged = [t for t in judged if t.config["train.lr"] <= highest or not t.unstable]
    broken = {trial.number for trial in judged if trial.broken}
    if not broken:
        return []
    tested = []
    for key in evidence.settings:
        if key == "train.lr":
            continue
        levels = evidence.levels(key)
        values = {t.number: levels[t.number][1] for t in judged if t.number in levels}
        for value in dict.fromkeys(values.values()):
            own = {number for number in values if values[number] == value}
            others = values.keys() - own
            counts = len(own & broken), len(own), len(others & broken), len(others)
            tested.append(Fragile(key, value, *counts))
    significant = [each for each in tested if _p_value(each) * len(tested) < _FAMILY_ERROR_RATE]
    return list(
        {each.key: each for each in sorted(significant, key=_p_value, reverse=True)}.values()
    )


def _p_value(counts: Fragile) -> float:
    """Fisher's exact test, one-sided: do trials with this value break more often?"""
    from scipy.stats import fisher_exact  # slow to import, and most tables do not need it

    table = [
        [counts.broke, counts.trials - counts.broke],
        [counts.others_broke, counts.others - counts.others_broke],
    ]
    return float(fisher_exact(table, alternative="greater").pvalue)
