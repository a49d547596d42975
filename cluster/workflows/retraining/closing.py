"""The time that a final training must leave after its last step, for scoring and saving."""

from contextlib import suppress

from cluster.backends.backend import Backend
from cluster.errors import SearchFailed
from cluster.run.time_budget import FinalTraining, TimeBudget
from cluster.run.trial import Trial
from cluster.spec.plan import Plan
from cluster.workflows.retraining.cores import on_cores
from cluster.workflows.sizing import START_SECONDS
from qa_models.data.examples.questions import Question
from trainables.profiling.validation_time import time_validation

_MARGIN = 1.15  # on a trial's validations, which may have had a quicker node
_SECONDS_PER_PARAMETER = 1e-7  # to checkpoint, load and save a model
_MIN_SECONDS_TO_MEASURE = 3 * START_SECONDS


class Closing:
    """A validation, the final scores, saving, and a hundredth of the budget to spare."""

    def __init__(
        self, plan: Plan, trial: Trial, trainings: int, budget: TimeBudget, is_remote: bool
    ) -> None:
        self._plan = plan
        validation, test = plan.data.validation_of_all_folds(), plan.test_set()
        self._text = text_length(validation) + text_length((test and test.questions) or validation)
        validated = len(trial.evaluations) * trainings * text_length(validation) / plan.data.folds
        self._scoring = _MARGIN * (trial.seconds - trial.train_seconds) * self._text / validated
        saving = 1 + _SECONDS_PER_PARAMETER * trial.parameters + is_remote * START_SECONDS
        self._rest = saving + budget.seconds / 100

    def seconds(self) -> float:
        """At the pace of the trial's own validations."""
        return self._scoring + self._rest

    def seconds_on_cores_of(self, final: FinalTraining, backend: Backend) -> float:
        """Long scoring is timed on them, since what they save goes to the training."""
        if final.cpus and self._scoring >= _MIN_SECONDS_TO_MEASURE:
            plan = on_cores(self._plan, final.cpus, final.processes)
            job = plan.job(plan.spec.single().flat(), backend.data(plan))
            with suppress(SearchFailed, OSError, RuntimeError):
                (seconds,) = backend.map(time_validation, plan, [job])
                return (
                    seconds * self._text / text_length(plan.data.validation_questions) + self._rest
                )
        return self.seconds()


def text_length(questions: list[Question]) -> int:
    return sum(len(each.question) + len(each.context) for each in questions)
