"""F1 at one rung as a function of the settings: a curve for each, and a term for each pair."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from cluster.run.trial import Trial
from qatune.analysis.stats.regression.axis import Axis
from qatune.analysis.stats.regression.estimates import Estimates
from qatune.analysis.stats.regression.mixed_model import MixedModel, Posterior, Scores
from qatune.analysis.stats.seeds import pooled_spread

# Some settings, each with the values to average over: one value, or those of a bin.
Place = Mapping[str, Sequence[Any]]
Term = tuple[str, ...]

# A term's variance relative to the noise's, by its number of settings: the prior, and the
# minimum when that term is the one being estimated.
_PRIOR_VARIANCE = {1: 0.15, 2: 0.008}
_UNSHRUNK_VARIANCE = {1: 2.0, 2: 0.3}
_MAX_PAIR_COLUMNS = 90
_INTERACTING = ("train.lr", "model.name")  # their pairs come first


class Surface:
    """The response surface: a fitted regression of F1 on the settings."""

    def __init__(
        self,
        axes: dict[str, Axis],
        trials_by_rung: dict[int, list[Trial]],
        score: Callable[[Mapping[str, float]], float],
        min_noise: float,
        interactions: bool,
    ) -> None:
        """`trials_by_rung` ends with the rung to estimate, after the earlier rungs that fed it.

        `score` gives the value to fit from `em`, `f1` and `loss`. `min_noise` is a deviation.
        """
        self.axes = axes
        trials, *_ = trials_by_rung.values()
        row_of = {trial.number: row for row, trial in enumerate(trials)}
        rungs = []
        for rung, scored in trials_by_rung.items():
            rows = np.sort([row_of[trial.number] for trial in scored])
            scores = [trials[row].evaluations[rung] for row in rows]
            values = np.array([score(each.scores()) for each in scores])
            rungs.append(Scores(rows, values, pooled_spread(scores, score)))
        self._reached = np.isin(np.arange(len(trials)), rungs[-1].trials)
        self._has = {key: np.array([key in trial.config for trial in trials]) for key in axes}
        self._centres, self._columns = {}, {}
        for key, axis in axes.items():
            # A trial from a branch without the setting gets 0, which is the others' average.
            raw = axis.columns([trial.config.get(key, axis.values[0]) for trial in trials])
            self._centres[key] = raw[self._averaged_trials([key])].mean(0)
            self._columns[key] = (raw - self._centres[key]) * self._has[key][:, None]
        self._terms: list[Term] = [
            *((key,) for key in axes),
            *(self._pairs() if interactions else ()),
        ]
        self._blocks = [self._block(term, self._columns) for term in self._terms]
        terms = np.repeat(
            np.arange(len(self._terms)), [each.shape[1] for each in self._blocks] or 0
        )
        expected = np.array([_PRIOR_VARIANCE[len(term)] for term in self._terms])
        columns = np.column_stack([np.empty((len(trials), 0)), *self._blocks])
        self._fit = MixedModel(columns, terms, expected, rungs, min_noise**2)
        self._posteriors: dict[frozenset[str], Posterior] = {}

    @property
    def noise(self) -> float:
        """The deviation of a trial's F1 that the settings do not explain."""
        return self._fit.noise**0.5

    def p_value(self, key: str) -> float:
        """The p-value of a setting's having no effect at any of the rungs."""
        return self._fit.p_value(self._terms.index((key,)))

    def estimate(self, places: Sequence[Place], unshrunk: bool = True) -> Estimates:
        """Marginal means: the mean F1 if all trials of this rung had each place's values.

        All places name the same settings. The other settings keep their values, so they are alike
        at each place, whichever regions the sampler favoured. Unless `unshrunk`, weak effects are
        shrunk, which predicts better but biases tests.
        """
        keys = [key for key in places[0] if key in self.axes]
        averaged = self._averaged_trials(keys)
        by_key = {
            key: np.tile(each[averaged].mean(0), (len(places), 1))
            for key, each in self._columns.items()
        }
        for key in keys:
            counts = [len(place[key]) for place in places]
            columns = self.axes[key].columns([value for place in places for value in place[key]])
            sums = np.add.reduceat(columns, np.cumsum([0, *counts[:-1]]))
            by_key[key] = sums / np.array(counts)[:, None] - self._centres[key]
        blocks = [
            self._block(term, by_key)
            if set(term) & set(keys)
            else np.tile(block[averaged].mean(0), (len(places), 1))
            for term, block in zip(self._terms, self._blocks, strict=True)
        ]
        rows = np.column_stack([np.ones(len(places)), *blocks])
        posterior = self._posterior(frozenset(keys if unshrunk else ()))
        return Estimates(
            rows @ posterior.mean, rows @ posterior.covariance @ rows.T, posterior.freedom
        )

    def along(self, key: str, values: Sequence[Any], unshrunk: bool = True) -> Estimates:
        """Marginal means at some values of one setting."""
        return self.estimate([{key: [value]} for value in values], unshrunk)

    def _posterior(self, keys: frozenset[str]) -> Posterior:
        if keys not in self._posteriors:
            asked = {
                n: _UNSHRUNK_VARIANCE[len(term)]
                for n, term in enumerate(self._terms)
                if keys >= {*term}
            }
            self._posteriors[keys] = self._fit.posterior(asked)
        return self._posteriors[keys]

    def _averaged_trials(self, keys: Sequence[str]) -> np.ndarray:
        """Which trials to average over: those that have the settings, at this rung if any are."""
        having = np.all([np.ones_like(self._reached), *(self._has[key] for key in keys)], axis=0)
        return next(each for each in (having & self._reached, having, self._reached) if each.any())

    def _pairs(self) -> list[Term]:
        """The interaction terms: pairs that vary in the same trials, up to a limit on columns."""
        keys = sorted(self.axes, key=lambda key: key not in _INTERACTING)
        pairs: list[Term] = []
        room = _MAX_PAIR_COLUMNS
        for pair in combinations(keys, 2):
            both = self._has[pair[0]] & self._has[pair[1]]
            size = self.axes[pair[0]].coarse * self.axes[pair[1]].coarse
            vary = both.any() and all(
                np.ptp(self._columns[key][both], axis=0).max() > 1e-9 for key in pair
            )
            if vary and size <= room:
                pairs.append(pair)
                room -= size
        return pairs

    def _block(self, term: Term, by_key: dict[str, np.ndarray]) -> np.ndarray:
        if len(term) == 1:
            return by_key[term[0]]
        first, second = (by_key[key][:, : self.axes[key].coarse] for key in term)
        return (first[:, :, None] * second[:, None, :]).reshape(len(first), -1)
