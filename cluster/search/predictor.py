"""The score model's predictions for a search's trials."""

import numpy as np

from cluster.run.objective import Objective
from cluster.run.trial import Trial
from cluster.search.optuna_bridge import LiveStudy
from cluster.search.surrogate.acquisition import knowledge_gradient
from cluster.search.surrogate.model import Forecast, Predictions, ScoreModel
from cluster.search.surrogate.optuna_sampler import StudyReader


class Predictor:
    """The scheduler and the sampler share one, so the model is conditioned once for each score."""

    def __init__(self, model: ScoreModel, study: LiveStudy, objective: Objective) -> None:
        self.reader = StudyReader(model, objective.score_unit)
        self._study, self._unit = study, objective.score_unit
        self._forecasts: list[tuple[Trial, Forecast]] = []
        self._revision = 0  # of the study, when they were made

    def forecasts(self) -> list[tuple[Trial, Forecast]]:
        """The scored trials by predicted final score, without a large search's worst."""
        self._study.synced()
        if self._revision != self._study.revision:
            trials, found = self._study.trials, self._predictions().forecasts
            self._forecasts = [(trials[n], each) for n, each in found.items()]
            self._revision = self._study.revision
        return self._forecasts

    def final_scores(self, all_trials: bool) -> dict[int, tuple[float, float]]:
        """By trial number: the predicted `Objective.quality` at the end, and its deviation.

        Unless `all_trials`, trials that are too far behind for a fair estimate are left out.
        """
        predictions, trials = self._predictions(), self._study.trials
        wanted = predictions.with_results if all_trials else predictions.contenders
        if not (predictions.ranked and wanted):
            return {}
        means, deviations = predictions.final_scores(wanted)
        return {
            trials[each.number].number: (float(mean * self._unit), float(deviation * self._unit))
            for each, mean, deviation in zip(wanted, means, deviations, strict=True)
        }

    def knowledge_gradient(
        self, length_ratio: float, margin: float, rng: np.random.Generator
    ) -> float:
        """What one more complete trial is expected to add, in the units of `Objective.curve`, to
        a training of `length_ratio` times its length. It has to lead by `margin` to be taken.
        """
        predictions = self._predictions()
        gain = knowledge_gradient(self.reader.model, predictions, margin, rng)
        return gain * predictions.correlation_across(length_ratio)

    def _predictions(self) -> Predictions:
        trials = self._study.synced().get_trials(deepcopy=False)
        return self.reader.model.given(self.reader.observations(trials))
