"""What "better" means in a search. Every comparison of scores goes through this one object."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from cluster.run.trial import Trial
from cluster.spec.settings import Metric, RungMetric
from trainables.state.progress import Evaluation

_SIGNS = {"f1": 1, "em": 1, "loss": -1}  # 1 if more is better, and -1 if less is
# Dividing by these puts the metrics on one scale. Each is about the least difference that matters.
SCORE_UNITS = {"f1": 2.0, "em": 2.0, "loss": 0.2}
# Of a model's F1 on one question, given the question's difficulty and the model's skill.
QUESTION_SD_IN_F1 = 25.0


def f1_difference_error(questions: int) -> float:
    """The standard error of the difference between two models' F1 on the same questions."""
    return QUESTION_SD_IN_F1 * math.sqrt(2 / questions)


@dataclass(frozen=True)
class Objective:
    metric: Metric  # decides among fully trained trials
    rung_metric: RungMetric  # decides at the earlier rungs
    last_rung: int
    losses_compare: bool  # false if the trials cut their text into different tokens

    @property
    def sign(self) -> int:
        """1 if more of the metric is better, and -1 if less is."""
        return _SIGNS[self.metric]

    @property
    def direction(self) -> Literal["maximize", "minimize"]:
        return "maximize" if _SIGNS[self.metric] > 0 else "minimize"

    @property
    def score_unit(self) -> float:
        """About the least difference in `quality` that matters."""
        return SCORE_UNITS[self.metric]

    def quality(self, scores: Evaluation) -> float:
        """The search's metric, signed so that more is better."""
        return _SIGNS[self.metric] * getattr(scores, self.metric)

    def quality_and_loss(self, scores: Evaluation) -> float:
        """`quality` less the loss, each in its own unit so that neither drowns the other."""
        return self.quality(scores) - scores.loss * self.score_unit / SCORE_UNITS["loss"]

    def mean_quality(self, trials: Iterable[Trial]) -> float:
        return fmean(self.quality(trial.evaluations[-1]) for trial in trials)

    def metric_at(self, rung: int) -> RungMetric:
        return self.metric if rung == self.last_rung else self.rung_metric

    def merit(self, trial: Trial, rung: int) -> tuple[float, float, int]:
        """A sort key for the trials that reached one rung: best first, and the earlier of a tie."""
        scores, metric = trial.evaluations[rung], self.metric_at(rung)
        tie_break = scores.loss if self.losses_compare else -scores.em
        if metric == "both":
            score = self.quality_and_loss(scores)
        else:
            score = _SIGNS[metric] * getattr(scores, metric)
        return -score, tie_break, trial.number

    def curve(self, trial: Trial) -> list[float]:
        """Its score at each rung in `SCORE_UNITS`, with more better; none if it broke."""
        reached = 0 if trial.broken else len(trial.evaluations)
        return [
            -self.merit(trial, n)[0] / SCORE_UNITS.get(self.metric_at(n), self.score_unit)
            for n in range(reached)
        ]

    def ranked(self, trials: Iterable[Trial]) -> list[Trial]:
        """Best first: by the rung reached, then by the score there. Broken trials come last."""
        return sorted(trials, key=self.rank_key)

    def rank_key(self, trial: Trial) -> tuple[Any, ...]:
        reached = len(trial.evaluations)
        if not reached:
            return trial.broken, 0, (-trial.examples, 0, trial.number)
        return trial.broken, -reached, self.merit(trial, reached - 1)
