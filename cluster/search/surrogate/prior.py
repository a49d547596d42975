"""What is believed of a space before any trial has a score, as hints for the Gaussian process."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cluster.run.transfer_history import TransferHistory
from cluster.search.surrogate.cube import Axis, Cube
from cluster.search.surrogate.process import Inputs, Process, Weights
from cluster.search.surrogate.worth import worths
from search_spaces.space import Config

# On a logarithmic axis, all within the first factor of a guess is as good as the guess, so that the
# first trials do not all repeat it. Nearness then fades over the second factor.
_SAME_FACTOR, _NEAR_FACTOR = 1.8, 2.0
_NEAR_SHARE = 0.3  # on any other axis, it fades over this share of the range
# What being near a guess is expected to be worth, in the units of `worths`. An earlier run is
# expected to hold as it is, and several share that weight.
_RATE_WEIGHT, _SETTING_WEIGHT = 1.5, 0.5
# Earlier runs are likely nearer to the user's problem, so beside them guesses count only this much.
_SHARE_BESIDE_EARLIER_RUNS = 0.3
_DOUBT = 0.8  # the deviation of a weight, as a share of it


class Guess(NamedTuple):
    """Settings that are thought to be good, for the configs that take the same branches."""

    config: Config  # which picks the branches
    settings: Config


class Prior:
    """A hint for each guessed setting and each earlier run, so the scores can overrule any one."""

    def __init__(
        self, cube: Cube, guesses: Sequence[Guess], lessons: Sequence[TransferHistory]
    ) -> None:
        self._cube = cube
        self._guesses = [self._placed(guess) for guess in guesses]
        self._guessed = [
            n for n in range(len(cube.axes)) if any(not np.isnan(at[n]) for _, at in self._guesses)
        ]
        self._earlier = [found for lesson in lessons if (found := self._learned(lesson))]
        keys = [cube.axes[n].key for n in self._guessed]
        by_guess = np.array(
            [_RATE_WEIGHT if key == "train.lr" else _SETTING_WEIGHT for key in keys]
        )
        if self._earlier:
            by_guess *= _SHARE_BESIDE_EARLIER_RUNS
        share = np.ones(len(self._earlier)) / max(1, len(self._earlier))
        self.hints = len(by_guess) + len(share)
        self.weights = Weights(
            np.append(by_guess, share),
            _DOUBT * np.append(by_guess, np.sqrt(share)),
        )

    def inputs(self, points: np.ndarray) -> Inputs:
        features, none = self._cube.features(points), np.zeros((len(points), 0))
        earlier = [model.mean(Inputs(features * varied, none)) for model, varied in self._earlier]
        return Inputs(features, np.column_stack([self._nearness(points), *earlier]))

    def belief(self, at: Inputs, weights: np.ndarray) -> np.ndarray:
        """What the guesses say of each point. One whose weight has halved says nothing."""
        guessed = slice(len(self._guessed))
        expected = self.weights.means[guessed]
        return at.hints[:, guessed] @ (2 * weights[guessed] - expected).clip(0, expected)

    def _nearness(self, points: np.ndarray) -> np.ndarray:
        """`[points, guessed axes]`: 0 at a guess or where there is none, and -1 far from all."""
        nearest = np.full((len(points), len(self._guessed)), np.nan)
        for scope, guess in self._guesses:
            applies = ((points == scope) | np.isnan(scope)).all(1)
            for column, n in enumerate(self._guessed):
                near = _bell(self._cube.axes[n], points[applies, n] - guess[n])
                nearest[applies, column] = np.fmax(nearest[applies, column], near)
        return np.nan_to_num(nearest - 1)

    def _placed(self, guess: Guess) -> tuple[np.ndarray, np.ndarray]:
        """The positions that say which model a guess is for, and those that it guesses."""
        axes = self._cube.axes
        picks_model = [a.name.startswith("model") and a.key in ("", "model.name") for a in axes]
        scope = np.where(picks_model, self._cube.locate(guess.config), np.nan)
        guessed = {a.name: guess.settings[a.key] for a in axes if a.key in guess.settings}
        return scope, np.where(picks_model, np.nan, self._cube.point(guessed).clip(0, 1))

    def _learned(self, lesson: TransferHistory) -> tuple[Process, np.ndarray] | None:
        """A model of an earlier run's scores, and the features that varied in it."""
        points = np.array([self._cube.locate(trial.config) for trial in lesson.trials])
        features = self._cube.features(points.reshape(-1, len(self._cube.axes)))
        varied = (features != features[:1]).any(0)
        if not varied.any():
            return None
        scores, nothing = worths([trial.scores for trial in lesson.trials]), np.zeros(0)
        seen = Inputs(features * varied, np.zeros((len(points), 0)))
        return Process(seen, scores, Weights(nothing, nothing), self._cube.feature_axes), varied


def _bell(axis: Axis, distances: np.ndarray) -> np.ndarray:
    """1 near a distance of 0, falling to 0. NaN stays NaN."""
    if not axis.ordered:
        return 1 - np.sign(abs(distances))
    if reach := axis.length_of_factor(_NEAR_FACTOR):
        distances = (abs(distances) - (axis.length_of_factor(_SAME_FACTOR) or 0)).clip(0)
    return np.exp(-0.5 * (distances / (reach or _NEAR_SHARE)) ** 2)
