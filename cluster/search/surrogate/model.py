"""The score model: from a search's learning curves to predictions of the final score."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from cluster.run.transfer_history import TransferHistory
from cluster.search.surrogate.cube import Cube
from cluster.search.surrogate.encoding import Encoder, Inputs
from cluster.search.surrogate.gaussian_process import (
    GaussianProcess,
    Hyperparameters,
    Posterior,
    Predicted,
)
from cluster.search.surrogate.observations import Observation, Subset
from cluster.search.surrogate.prior import Prior
from cluster.search.surrogate.targets import Targets, as_targets, targets
from cluster.spec.model_sources import START_KEYS

_TRIALS_TO_FIT = 6, 8, 11, 15, 20, 27, 36, 48, 64, 85  # the kernel is refitted at these sizes


class Forecast(NamedTuple):
    """What is predicted of one trial's final score."""

    gap: float  # to the leader's, in the units of `Objective.curve`
    chance: float  # of ending above the leader, for which it is 1


class ScoreModel:
    def __init__(
        self,
        cube: Cube,
        rungs: Sequence[int],
        epochs: float,
        questions: int,
        prior: Prior,
        earlier: Sequence[TransferHistory] = (),
        untuned: Mapping[str, float] | None = None,
    ) -> None:
        """`rungs` are in examples, and `questions` is the size of the validation set.

        `untuned` has the scores of base models before training, in the units of `Objective.curve`.
        """
        self.cube, self.encoder = cube, Encoder(cube, rungs, epochs)
        self.last_rung, self._questions = len(rungs) - 1, questions
        self._earlier: list[_EarlierRun | _UntunedScores] = [
            _EarlierRun(run, cube, rungs[-1], epochs, questions, prior) for run in earlier
        ]
        if untuned and len(untuned) > 1:
            self._earlier.append(_UntunedScores(untuned, cube))
        self.process = GaussianProcess(prior, self.encoder, len(self._earlier))
        self._rows: dict[bytes, np.ndarray] = {}  # by point
        self._fitted: tuple[object, Hyperparameters] = (), self.process.defaults
        self._newest: Predictions | None = None
        self._subset = Subset()

    def given(self, trials: Sequence[Observation]) -> "Predictions":
        """Condition on a search's trials, oldest first. The result depends on them alone."""
        with_results = [trial for trial in trials if trial.curve or trial.broken]
        if self._newest is None or self._newest.with_results != with_results:
            subset = self._subset.of(with_results)
            observed = targets([trial.curve for trial in subset])
            inputs = self.inputs(subset, observed.trial, observed.rung, observed.slopes)
            fitted = self._hyperparameters(with_results)
            posterior = Posterior(self.process, fitted, inputs, observed.values, self._questions)
            self._newest = Predictions(self, posterior, with_results, subset, observed)
        return self._newest

    def encode(self, points: np.ndarray, rungs: slice = slice(None)) -> np.ndarray:
        """`[points, rungs, columns]`, with a column for each source of earlier scores."""
        earliness = self.encoder.earliness[rungs]
        columns = [run.prior_shift(points, earliness)[:, :, None] for run in self._earlier]
        return np.concatenate([self.encoder.encode(points)[:, rungs], *columns], axis=2)

    def final_inputs(self, points: np.ndarray) -> Inputs:
        """Of configs that have not been trained, at the last rung."""
        return self.encoder.inputs(self.encode(points, slice(-1, None))[:, 0])

    def inputs(
        self,
        trials: Sequence[Observation],
        which: np.ndarray,
        rungs: np.ndarray | int,
        slopes: np.ndarray | None = None,
    ) -> Inputs:
        """The rows of `trials[which[n]]` at `rungs[n]`."""
        if not trials:
            return self.encoder.inputs(self.encode(self.cube.centres())[:0, 0])
        keys = [trial.point.tobytes() for trial in trials]
        new = {key: t.point for key, t in zip(keys, trials, strict=True) if key not in self._rows}
        if new:
            self._rows |= zip(new, self.encode(np.array(list(new.values()))), strict=True)
        rows = np.array([self._rows[key] for key in keys])[which, rungs]
        return self.encoder.inputs(rows, np.array([t.number for t in trials])[which], slopes)

    def _hyperparameters(self, with_results: Sequence[Observation]) -> Hyperparameters:
        """Fitted to the first trials, and again when their scores change or there are more."""
        count = max((n for n in _TRIALS_TO_FIT if n <= len(with_results)), default=0)
        if not (subset := with_results[:count]):
            return self.process.defaults
        if (
            key := [(trial.number, trial.broken, len(trial.curve)) for trial in subset]
        ) != self._fitted[0]:
            observed = targets([trial.curve for trial in subset])
            inputs = self.inputs(subset, observed.trial, observed.rung, observed.slopes)
            self._fitted = key, self.process.fit(inputs, observed.values, self._questions)
        return self._fitted[1]


class Predictions:
    """The model, given a search's scores so far."""

    def __init__(
        self,
        model: ScoreModel,
        posterior: Posterior,
        with_results: list[Observation],
        subset: list[Observation],
        observed: Targets,
    ) -> None:
        self._targets = observed
        # For each trial, these are of its last rung, which comes last among its targets.
        owners = [subset[n] for n in observed.trial]
        self._slopes = dict(zip(owners, observed.slopes, strict=True))
        self._capped = dict(zip(owners, observed.capped, strict=True))
        self._model, self.posterior = model, posterior
        self.with_results = with_results  # the trials that have a score, or broke
        self.subset = subset  # those of them that the model is conditioned on
        self._scored = [trial for trial in subset if trial.curve]

    def _final_inputs(self, trials: Sequence[Observation]) -> Inputs:
        slopes = np.array([self._slopes.get(trial, 0.0) for trial in trials])
        return self._model.inputs(trials, np.arange(len(trials)), self._model.last_rung, slopes)

    @cached_property
    def _finals(self) -> Predicted:
        return self.posterior.predict(self._final_inputs(self._scored))

    @cached_property
    def _means(self) -> np.ndarray:
        return self._finals.means @ self.posterior.weights

    @cached_property
    def ranked(self) -> list[Observation]:
        """The trials that it was given and that have not broken, by predicted final score."""
        if not self._scored:
            return []
        return [self._scored[n] for n in np.argsort(-self._means, kind="stable")]

    @property
    def contenders(self) -> list[Observation]:
        """Those of `ranked` whose gaps were not capped. The others' predictions are too high."""
        return [trial for trial in self.ranked if not self._capped[trial]]

    @cached_property
    def leader(self) -> Predicted:
        """The first of `ranked`. Before any trial has a score, the middle of the space."""
        if not self.ranked:
            return self.posterior.predict(self._model.final_inputs(self._model.cube.centres()[:1]))
        return self.posterior.predict(self._final_inputs(self.ranked[:1]))

    @cached_property
    def forecasts(self) -> dict[int, Forecast]:
        """Of the trials in `ranked`, by number and in that order."""
        if not self._scored:
            return {}
        leads, variances = self.posterior.compare_final(self._finals, self.leader)
        chances = ndtr(leads / np.sqrt(variances)[:, None]) @ self.posterior.weights
        chances[self._means.argmax()] = 1
        gaps = -self._targets.to_scores(self._means - self._means.max())
        order = np.argsort(-self._means, kind="stable")
        found = map(Forecast, gaps[order].tolist(), chances[order].tolist())
        return dict(zip((trial.number for trial in self.ranked), found, strict=True))

    def correlation_across(self, length_ratio: float) -> float:
        """Of configs' scores at two lengths, if those are related as two rungs are."""
        return math.exp(-math.log(length_ratio, 9) / self.posterior.fitted.rung_length)

    def final_scores(self, trials: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
        """The predicted final scores and their deviations, in the units of `Objective.curve`.

        Until a trial is complete, they are on the scale of the highest rung reached.
        """
        predicted = self.posterior.predict(self._final_inputs(trials))
        means, variances = predicted.means, self.posterior.final_variances(predicted)
        mean = means @ self.posterior.weights
        spread = np.sqrt(variances + (means - mean[:, None]) ** 2 @ self.posterior.weights)
        best, to_scores = self._targets.best_scores, self._targets.to_scores
        if len(best) <= self._model.last_rung:
            mean = mean - self._means.max()
        return best[-1] + to_scores(mean), (to_scores(mean + spread) - to_scores(mean - spread)) / 2


class _EarlierRun:
    """A run of `search.learn_from`, with a model of its own."""

    def __init__(
        self,
        run: TransferHistory,
        cube: Cube,
        length: int,
        epochs: float,
        questions: int,
        prior: Prior,
    ) -> None:
        # Its rungs were not stored, so they are taken to be the usual ones.
        count = max(1, *(len(trial.scores) for trial in run.trials))
        rungs = [math.ceil(length / 3**n) for n in reversed(range(count))]
        self._model = ScoreModel(cube, rungs, epochs, questions, prior)
        trials = [
            Observation(n, cube.locate(trial.config), tuple(trial.scores), not trial.scores)
            for n, trial in enumerate(run.trials)
        ]
        self._posterior = self._model.given(trials).posterior

    def prior_shift(self, points: np.ndarray, earliness: np.ndarray) -> np.ndarray:
        """`[points, rungs]`: what its scores add to the prior mean, at its nearest rungs."""
        model, rows = self._model, self._model.encode(points)
        nearest = abs(model.encoder.earliness - earliness[:, None]).argmin(1)
        at = model.encoder.inputs(rows[:, nearest].reshape(-1, rows.shape[2]))
        expected = model.process.means(at) @ np.exp(model.process.means.log_probabilities)
        return (self._posterior.mean(at) - expected).reshape(len(points), -1)


class _UntunedScores:
    """Base models are expected to keep, once trained, the gaps that they had untuned."""

    def __init__(self, scores: Mapping[str, float], cube: Cube) -> None:
        self._shifts = dict(zip(scores, as_targets(list(scores.values())), strict=True))
        self._cube = cube

    def prior_shift(self, points: np.ndarray, earliness: np.ndarray) -> np.ndarray:
        saved, encoders = self._cube.values(points, START_KEYS).values()
        shifts = [self._shifts.get(a or b, 0.0) for a, b in zip(saved, encoders, strict=True)]
        return np.outer(shifts, np.ones(len(earliness)))
