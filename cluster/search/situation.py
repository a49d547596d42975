"""A search as it stands: all that a policy or a sampler may look at. They change none of it."""

from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from cluster.search.budget import Budget
from cluster.search.standings import Standings
from cluster.spec.settings import SearchSettings


class Situation:
    def __init__(self, record: RunRecord, settings: SearchSettings, budget: Budget) -> None:
        self.settings = settings
        self.budget = budget
        self.trials = record.trials  # in the order in which they were proposed
        self.rungs = record.info.rungs  # in examples
        self.last_rung = len(self.rungs) - 1
        self.objective = record.info.objective
        self.standings = Standings(self.objective, self.trials)
        self.slots = 1  # how many trials run at once; the back end keeps it up to date
        self.space_used_up = False
        self._inherited = sum(trial.origin is not None for trial in self.trials)

    def may_start(self) -> bool:
        """Whether the budget has room for a new config to reach the first rung."""
        if self.space_used_up or len(self.trials) - self._inherited >= self.budget.trials:
            return False
        left, scored = self.budget.left, self.standings.fields[0]
        if not scored:
            return not self.trials or left > 0
        return any(trial.evaluations[0].seconds < left for trial in scored)

    def seconds_to(self, trial: Trial, rung: int) -> float:
        """How long the trial needs to reach a rung, at its pace so far."""
        if not trial.examples:
            return 0.0
        training = trial.train_seconds or trial.seconds
        validation = (trial.seconds - training) / max(1, len(trial.evaluations))
        examples = max(0, self.rungs[rung] - trial.examples)
        rungs = rung + 1 - len(trial.evaluations)
        return examples * training / trial.examples + rungs * validation
