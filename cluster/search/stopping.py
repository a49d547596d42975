"""End a search when one more trial is worth less than its time would be in the final training."""

from collections.abc import Callable

import numpy as np

from cluster.run.objective import SCORE_UNITS, f1_difference_error
from cluster.search import scaling
from cluster.search.state import SearchState

_MIN_GAIN = 0.1  # in F1: less is not worth a trial, even if the time has no other use


class StoppingRule:
    """Call it with the search's state. It returns the reason to stop, or "" to go on."""

    def __init__(
        self, left: Callable[[], float], max_examples: float, trainings: int, min_complete: int = 1
    ) -> None:
        """`left` gives the seconds for searching and final training, which has `max_examples` at
        most. A trial has `trainings`, for its seeds and folds.
        """
        self._left, self._max_examples = left, max_examples
        self._trainings, self._min_complete = trainings, min_complete

    def __call__(self, search: SearchState) -> str:
        complete = search.rung_results.completed
        if len(complete) < self._min_complete or not search.may_start():
            return ""
        leader, left = search.best_complete(1)[0], self._left()
        f1, power = leader.evaluations[-1].f1, scaling.exponent(leader)

        def examples(seconds: float) -> float:
            return min(self._max_examples, seconds * scaling.pace(leader, self._trainings))

        rng = np.random.default_rng([search.settings.seed, len(search.trials)])
        ratio = max(1, examples(left) / leader.evaluations[-1].examples)
        unit, noise = SCORE_UNITS["f1"], f1_difference_error(search.validation_questions)
        margin = noise / unit if search.favours_reference and search.is_reference(leader) else 0
        gain = unit * search.predictor.knowledge_gradient(ratio, margin, rng)
        # The trials that were stopped on the way are part of what a complete one costs.
        later = left - search.budget.spent / len(complete)
        now, then = (scaling.f1_at(examples(s), leader, f1, power) for s in (left, later))
        loss = now - then
        if gain > max(loss, _MIN_GAIN):
            return ""
        expected = f"another complete trial is expected to gain {gain:.2f} F1"
        return f"{expected}, and its time {loss:.2f} in the final training" if loss else expected
