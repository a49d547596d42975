"""F1 at one rung as a function of the settings: a curve for each, and a term for each pair."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from cluster.run.trial import Trial
from qatune.analysis.stats.regression.axis import Axis
from qatune.analysis.stats.regression.estimates import Estimates
from qatune.analysis.stats.regression.mixed_model import Belief, Fit, Scores
from qatune.analysis.stats.seeds import pooled_spread

# Some settings, each with the values to average over: one value, or those of a bin.
Place = Mapping[str, Sequence[Any]]
Term = tuple[str, ...]

# By the number of settings in a term, its variance over the noise's: what is expected before the
# scores are seen, and the least that is allowed for when the question is about that term.
_EXPECTED = {1: 0.15, 2: 0.008}
_FREED = {1: 2.0, 2: 0.3}
_MAX_PAIR_COLUMNS = 90
_INTERACTING = ("train.lr", "model.name")  # their pairs come first


class Surface:
    def __init__(self, axes: dict[str, Axis], fields: dict[int, list[Trial]]) -> None:
        """`fields` has the trials of the rung in question last, after those that chose them."""
        self.axes = axes
        trials, *_ = fields.values()
        row_of = {trial.number: row for row, trial in enumerate(trials)}
        rungs = []
        for rung, field in fields.items():
            rows = np.sort([row_of[trial.number] for trial in field])
            scores = [trials[row].evaluations[rung] for row in rows]
            rungs.append(
                Scores(rows, np.array([each.f1 for each in scores]), pooled_spread(scores))
            )
        self._reached = np.isin(np.arange(len(trials)), rungs[-1].trials)
        self._has = {key: np.array([key in trial.config for trial in trials]) for key in axes}
        self._centres, self._own = {}, {}
        for key, axis in axes.items():
            # A trial from a branch without the setting gets 0, which is the others' average.
            own = axis.columns([trial.config.get(key, axis.values[0]) for trial in trials])
            self._centres[key] = own[self._typical([key])].mean(0)
            self._own[key] = (own - self._centres[key]) * self._has[key][:, None]
        self._terms: list[Term] = [*((key,) for key in axes), *self._pairs()]
        self._blocks = [self._block(term, self._own) for term in self._terms]
        terms = np.repeat(
            np.arange(len(self._terms)), [each.shape[1] for each in self._blocks] or 0
        )
        expected = np.array([_EXPECTED[len(term)] for term in self._terms])
        columns = np.column_stack([np.empty((len(trials), 0)), *self._blocks])
        self._fit = Fit(columns, terms, expected, rungs)
        self._beliefs: dict[frozenset[str], Belief] = {}

    @property
    def noise(self) -> float:
        """The deviation of a trial's F1 that the settings do not explain."""
        return self._fit.noise**0.5

    def chance(self, key: str) -> float:
        """The p-value of a setting's having no effect at any of the rungs."""
        own, *pairs = (n for n, term in enumerate(self._terms) if key in term)
        return self._fit.chance(own, pairs)

    def estimate(self, places: Sequence[Place], freed: bool = True) -> Estimates:
        """The mean F1 if the trials of this rung all had a place's values, and kept their others.

        All places name the same settings. The others are then alike at each place, whichever
        regions the sampler favoured. Unless `freed`, weak effects are shrunk, which predicts better
        but judges them worse.
        """
        keys = [key for key in places[0] if key in self.axes]
        typical = self._typical(keys)
        own = {
            key: np.tile(each[typical].mean(0), (len(places), 1)) for key, each in self._own.items()
        }
        for key in keys:
            counts = [len(place[key]) for place in places]
            columns = self.axes[key].columns([value for place in places for value in place[key]])
            sums = np.add.reduceat(columns, np.cumsum([0, *counts[:-1]]))
            own[key] = sums / np.array(counts)[:, None] - self._centres[key]
        blocks = [
            self._block(term, own)
            if set(term) & set(keys)
            else np.tile(block[typical].mean(0), (len(places), 1))
            for term, block in zip(self._terms, self._blocks, strict=True)
        ]
        rows = np.column_stack([np.ones(len(places)), *blocks])
        belief = self._belief(frozenset(keys if freed else ()))
        return Estimates(rows @ belief.mean, rows @ belief.covariance @ rows.T, belief.freedom)

    def along(self, key: str, values: Sequence[Any], freed: bool = True) -> Estimates:
        return self.estimate([{key: [value]} for value in values], freed)

    def _belief(self, keys: frozenset[str]) -> Belief:
        if keys not in self._beliefs:
            asked = {n: _FREED[len(term)] for n, term in enumerate(self._terms) if keys >= {*term}}
            self._beliefs[keys] = self._fit.belief(asked)
        return self._beliefs[keys]

    def _typical(self, keys: Sequence[str]) -> np.ndarray:
        """Which trials to average over: those that have the settings, at this rung if any are."""
        having = np.all([np.ones_like(self._reached), *(self._has[key] for key in keys)], axis=0)
        return next(each for each in (having & self._reached, having, self._reached) if each.any())

    def _pairs(self) -> list[Term]:
        """Those that vary together, as far as there is room."""
        keys = sorted(self.axes, key=lambda key: key not in _INTERACTING)
        pairs: list[Term] = []
        room = _MAX_PAIR_COLUMNS
        for pair in combinations(keys, 2):
            both = self._has[pair[0]] & self._has[pair[1]]
            size = self.axes[pair[0]].coarse * self.axes[pair[1]].coarse
            vary = both.any() and all(
                np.ptp(self._own[key][both], axis=0).max() > 1e-9 for key in pair
            )
            if vary and size <= room:
                pairs.append(pair)
                room -= size
        return pairs

    def _block(self, term: Term, own: dict[str, np.ndarray]) -> np.ndarray:
        if len(term) == 1:
            return own[term[0]]
        first, second = (own[key][:, : self.axes[key].coarse] for key in term)
        return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
