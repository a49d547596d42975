"""The state of a search, which schedulers and samplers read and must not change."""

from functools import cached_property

from cluster.run.objective import SCORE_UNITS
from cluster.run.record import RunRecord
from cluster.run.transfer_history import read_history
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.limits import LimitFilter
from cluster.search.optuna_bridge import LiveStudy
from cluster.search.predictor import Predictor
from cluster.search.rungs import RungResults
from cluster.search.surrogate.model import ScoreModel
from cluster.search.surrogate.prior import load_prior
from cluster.spec.plan import Plan


class SearchState:
    def __init__(self, record: RunRecord, plan: Plan, budget: Budget) -> None:
        spec = plan.spec
        self.settings = spec.search
        self.space_size = spec.space.size()  # infinite if it has a continuous range
        self.budget = budget
        self.trials = record.trials  # in the order in which they were proposed
        self.rungs = record.info.rungs  # in examples
        self.last_rung = len(self.rungs) - 1
        self.objective = record.info.objective
        self.is_reference = record.info.is_reference
        self.favours_reference = record.info.favours_reference
        # The untuned F1 of each base model that already answers and is still searched, best first.
        self.untuned = {k: v.sample_f1 for k, v in record.info.untuned.items() if not v.dropped}
        self.rung_results = RungResults(self.objective, self.trials)
        self.transfer_history = read_history(record.folder)  # from the runs of `search.learn_from`
        self.limit_filter = LimitFilter(plan, record.info.costs)  # applies `search.limits`
        self.slots = 1  # how many trials run at once; the back end keeps it up to date
        self.space_used_up = False
        self.new_configs_fail = False  # so many failed in a row that no new ones are tried for now
        self.validation_questions: int = record.info.data["validation_questions"]
        self._plan, self._info = plan, record.info
        self._inherited = sum(trial.origin is not None for trial in self.trials)

    @cached_property
    def study(self) -> LiveStudy:
        return LiveStudy(self._plan.spec.space, self.rung_results, timed=bool(self.settings.time))

    @cached_property
    def predictor(self) -> Predictor:
        """The model of the trials' final scores."""
        prior, cube = load_prior(self._plan.prior), self.limit_filter.cube
        model = ScoreModel(
            cube,
            self.rungs,
            self._plan.epochs,
            self.validation_questions,
            prior,
            self.transfer_history,
            {name: f1 / SCORE_UNITS["f1"] for name, f1 in self.untuned.items()},
        )
        return Predictor(model, self.study, self.objective)

    @property
    def predicts(self) -> bool:
        """Whether predictions of the final score choose the leader, and not the raw scores."""
        return self.settings.scheduler == "planned"

    @property
    def own_trials(self) -> int:
        """The number of trials that count towards the budget: all but those of an earlier run."""
        return len(self.trials) - self._inherited

    def best_complete(self, count: int) -> list[Trial]:
        """The first complete trials, in the order of the tables."""
        complete, predicted = self.rung_results.completed, self._info.predictions
        if not self.favours_reference:  # then only a prediction can move one forward
            complete = complete[:count] + [t for t in complete[count:] if t.number in predicted]
        return self._info.ranked(complete)[:count]

    def may_start(self) -> bool:
        """Whether the budget has room for a new config to reach the first rung."""
        if self.space_used_up or self.new_configs_fail or self.own_trials >= self.budget.trials:
            return False
        left, scored = self.budget.left, self.rung_results.by_rung[0]
        if not scored:
            return not self.trials or left > 0
        return any(trial.evaluations[0].seconds < left for trial in scored)

    def length(self, trial: Trial) -> int:
        """The number of examples in a trial's full training. It varies if it is searched."""
        return trial.length or self.rungs[-1]

    def training_seconds(self, trial: Trial) -> float:
        """The estimated time of a trial's full training; 0 before it has trained at all."""
        return trial.seconds + self.seconds_to(trial, self.last_rung)

    def seconds_to(self, trial: Trial, rung: int) -> float:
        """How long the trial needs to reach a rung, at its pace so far."""
        if not trial.examples:
            return 0.0
        training = trial.train_seconds or trial.seconds
        validation = (trial.seconds - training) / max(1, len(trial.evaluations))
        goal = self.length(trial) if rung == self.last_rung else self.rungs[rung]
        examples = max(0, goal - trial.examples)
        rungs = rung + 1 - len(trial.evaluations)
        return examples * training / trial.examples + rungs * validation
