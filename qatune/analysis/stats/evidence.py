"""`Evidence`: a run's trials and the regressions on them, for tables, audit and report."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import combinations, pairwise
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from cluster.run.objective import SCORE_UNITS
from cluster.run.paired import paired_gap
from cluster.run.record import RunInfo
from cluster.run.trial import Trial
from qatune.analysis.labels import Labels, labels_of
from qatune.analysis.selection import is_number, sortable
from qatune.analysis.stats.regression.axis import Axis
from qatune.analysis.stats.regression.surface import Surface
from qatune.analysis.stats.seeds import F1, Spread, pooled_spread
from search_spaces.distributions import Range
from search_spaces.space import Space
from search_spaces.tree import Node, Place, flatten

_MAX_LEVELS, _BINS = 8, 4
_MIN_RUNG_TRIALS, _MIN_SPARE_TRIALS = 12, 6  # spare: beyond one for each setting
_MIN_TRIALS_TO_FIT = 6  # with one seed each; fewer cannot show how large the noise is
_MAX_EARLIER_RUNGS = 2  # in a regression, besides the first
_LOSS_WEIGHT = 0.85
_MAX_PAIRED_TRIALS = 6
Level = tuple[Any, Any]  # a sort key, and the value or the bin's label


class Evidence:
    """A run's trials, or a filtered subset, with cached statistics. Every table view takes one."""

    def __init__(self, info: RunInfo, trials: list[Trial], also: Sequence[str] = ()) -> None:
        """`trials` are best first. `also` names settings to judge besides the searched ones."""
        self.info, self.trials, self._also = info, trials, also
        self._scored: dict[int, list[Trial]] = {}
        self._surfaces: dict[tuple[tuple[int, ...], bool], Surface] = {}

    @cached_property
    def rung(self) -> int:
        """The default rung of tables, audit and report: the last that has enough trials."""
        counts = [len(self.scored_at(rung)) for rung in range(len(self.info.rungs))]
        enough = max(_MIN_RUNG_TRIALS, len(self.settings) + _MIN_SPARE_TRIALS)
        enough = min(enough, len(self.scored_at(0)) // 2 + 1) if self.stopped_any else 1
        return max((rung for rung, count in enumerate(counts) if count >= enough), default=0)

    @property
    def last_rung(self) -> int:
        return len(self.info.rungs) - 1

    @cached_property
    def stopped_any(self) -> bool:
        return any(trial.state == "stopped" for trial in self.trials)

    @cached_property
    def with_outcome(self) -> list[Trial]:
        """The trials that show something about their config: it was scored, or it broke."""
        return [t for t in self.trials if t.state != "failed" and (t.evaluations or t.broken)]

    @cached_property
    def settings(self) -> list[str]:
        """The keys that the spec varies: by searching them, or in the configs that it lists."""
        search = self.info.spec["search"]
        listed = [key for config in search["first"] for key in flatten(config)]
        return list(dict.fromkeys([*self.info.searched, *filter(self._varies, listed)]))

    @cached_property
    def labels(self) -> dict[str, Labels]:
        return labels_of([trial.config for trial in self.trials], self.settings)

    @cached_property
    def axes(self) -> dict[str, Axis]:
        """The settings that vary among the scored trials. A searched seed counts as noise."""
        keys = [*(key for key in self.settings if key != "train.seed"), *self._also]
        configs = [trial.config for trial in self.scored_at(0)]
        tried = {key: [config[key] for config in configs if key in config] for key in keys}
        return {
            key: Axis(values, self.is_log(key), self._is_continuous(key))
            for key, values in tried.items()
            if len(set(values)) > 1
        }

    def surface(self, rung: int, for_tests: bool = False) -> Surface | None:
        """The regression of F1 at a rung, unless there are too few scores for one.

        `for_tests`, it has no interactions, and fits a mean of F1 and the less noisy loss.
        """
        # An earlier rung adds to the estimates only if it has trials that the next lacks.
        selective = [r for r in range(rung) if len(self.scored_at(r)) > len(self.scored_at(r + 1))]
        return self._fitted(selective, rung, for_tests)

    def all_rungs(self) -> Surface | None:
        """The regression that tests whether a setting has any effect."""
        rung = max((r for r in range(self.last_rung + 1) if len(self.scored_at(r)) > 1), default=0)
        return self._fitted(range(rung), rung, for_tests=True)

    @cached_property
    def question_noise(self) -> float:
        """How much the draw of the validation questions moves a trial's F1 against the others'.

        It is at least what one question is worth.
        """
        leaders = [trial for trial in self.trials if trial.question_f1][:_MAX_PAIRED_TRIALS]
        errors = [gap.error for pair in combinations(leaders, 2) if (gap := paired_gap(*pair))]
        one_question = 100 / self.info.data.get("validation_questions", math.inf)
        return max(one_question, median(errors) / math.sqrt(2) if errors else 0)

    def spread(self, rung: int) -> Spread | None:
        """The pooled spread between seeds at a rung. None if each config had one seed."""
        return pooled_spread(trial.evaluations[rung] for trial in self.scored_at(rung))

    @cached_property
    def space(self) -> Space:
        place = Place("run.json", Path())
        space = Space({key: Node.of(self.info.spec[key], place) for key in ("model", "train")})
        return space.with_fixed(self.info.data.get("fixed", []))

    def scored_at(self, rung: int) -> list[Trial]:
        """The trials that were scored at a rung, best first by the objective at that rung."""
        if rung not in self._scored:
            scored = [trial for trial in self.trials if trial.at(rung)]
            self._scored[rung] = sorted(scored, key=partial(self.info.objective.merit, rung=rung))
        return self._scored[rung]

    def broke_before(self, rung: int) -> list[Trial]:
        """The trials that broke before a rung because of their config."""
        return [t for t in self.trials if t.broken and t.state != "failed" and not t.at(rung)]

    def when(self, rung: int) -> str:
        """A rung as a phrase, such as "after 2,000 examples"."""
        if rung == self.last_rung and any(trial.length for trial in self.trials):
            return "at the end of training"
        return f"after {self.info.rungs[rung]:,} examples" if self.info.rungs else "so far"

    def where(self, rung: int) -> str:
        return f"on validation {self.when(rung)}"

    def is_log(self, key: str) -> bool:
        return any(domain.log for domain in self._ranges(key))

    def levels(self, key: str) -> dict[int, Level]:
        """Each trial's value of a setting, or its bin if continuous, by trial number."""
        values = {trial.number: trial.config[key] for trial in self.trials if key in trial.config}
        numbers = sorted({value for value in values.values() if is_number(value)})
        levels = {number: (sortable(value), value) for number, value in values.items()}
        if len(numbers) <= (1 if self._is_continuous(key) else _MAX_LEVELS):
            return levels
        spaced = np.geomspace if self.is_log(key) and numbers[0] > 0 else np.linspace
        edges = spaced(numbers[0], numbers[-1], _BINS + 1).tolist()
        if all(type(value) is int for value in numbers):
            edges = sorted({math.ceil(edge - 1e-9) for edge in edges[:-1]} | {numbers[-1] + 1})
            labels = [f"{low} to {high - 1}" for low, high in pairwise(edges)]
        else:
            label = Labels(edges)
            labels = [f"{label(low)} to {label(high)}" for low, high in pairwise(edges)]
        bins = {n: bisect_right(edges[1:-1], v) for n, v in values.items() if is_number(v)}
        return levels | {number: ((False, at), labels[at]) for number, at in bins.items()}

    def _fitted(self, earlier: Sequence[int], rung: int, for_tests: bool) -> Surface | None:
        few = len(self.scored_at(0)) < _MIN_TRIALS_TO_FIT and not self.spread(rung)
        if few or len(self.scored_at(rung)) < 2:
            return None
        used = (*earlier[:1], *earlier[1:][-_MAX_EARLIER_RUNGS:], rung)
        if (used, for_tests) not in self._surfaces:
            by_rung = {r: self.scored_at(r) for r in used}
            with_loss = for_tests and self.info.objective.losses_compare
            score, noise = (_f1_and_loss, 0.0) if with_loss else (F1, self.question_noise)
            self._surfaces[used, for_tests] = Surface(
                self.axes, by_rung, score, noise, not for_tests
            )
        return self._surfaces[used, for_tests]

    def _ranges(self, key: str) -> list[Range]:
        leaves = [each.leaves[key].value for each in self.space.variants if key in each.leaves]
        return [value for value in leaves if isinstance(value, Range)]

    def _is_continuous(self, key: str) -> bool:
        return any(not domain.integer for domain in self._ranges(key))

    def _varies(self, key: str) -> bool:
        return len({trial.config[key] for trial in self.trials if key in trial.config}) > 1


def _f1_and_loss(scores: Mapping[str, float]) -> float:
    loss_in_f1 = scores["loss"] * SCORE_UNITS["f1"] / SCORE_UNITS["loss"]
    return (1 - _LOSS_WEIGHT) * scores["f1"] - _LOSS_WEIGHT * loss_in_f1


def rank_correlation(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Spearman's correlation. None for fewer than four pairs, or if one side is all ties."""
    if len(first) < 4 or len(set(first)) < 2 or len(set(second)) < 2:
        return None
    from scipy.stats import spearmanr  # slow to import, and most tables do not need it

    return float(spearmanr(first, second).statistic)
