"""qatune's own sampler and policy, as a player."""

from dataclasses import replace
from typing import Any

from benchmarks.replay.clock import Player, Run
from benchmarks.replay.table import Table
from cluster.budget import Budget
from cluster.plan import plan_rungs
from cluster.policy import Policy
from cluster.record import RunInfo
from cluster.sampler import Sampler
from cluster.settings import SearchSettings
from trainables.config import TrialConfig
from trainables.progress import Evaluation

_SQUAD_QUESTIONS = 87_599


class Ours(Player):
    """With the default settings under `search`, but for `changes`. It knows its budget."""

    def __init__(self, table: Table, seed: int, seconds: float, **changes: Any) -> None:
        spec = replace(table.spec, search=SearchSettings(seed=seed, time=seconds, **changes))
        rungs = plan_rungs(spec, _SQUAD_QUESTIONS)
        super().__init__(table, [table.rungs.index(examples) for examples in rungs])
        plain = {"search": spec.search.model_dump()}
        info = RunInfo(created="", spec=plain, searched=[], versions={}, rungs=rungs)
        sampler = Sampler(spec, TrialConfig.from_flat, rungs[-1] / _SQUAD_QUESTIONS)
        self._policy = Policy(info, [], sampler.propose, Budget(None, seconds, 0, lambda: self.now))

    def start(self) -> Run | None:
        trial = self._policy.next_trial()
        if trial and trial.number == len(self.runs):
            self.add(trial.config, trial)
        return self.runs[trial.number] if trial else None

    def goes_on(self, run: Run) -> bool:
        trial = run.handle
        if run.diverged:
            trial.state = "diverged"
            return False
        trial.examples = self.table.rungs[run.rung]
        trial.seconds, trial.train_seconds = run.seconds, run.train_seconds
        scores = {"loss": run.curve.loss[run.rung], "f1": run.curve.f1[run.rung], "em": 0}
        trial.evaluations.append(
            Evaluation(examples=trial.examples, step=0, seconds=run.seconds, **scores)
        )
        if self.is_over(run):
            trial.state = "completed"
        elif self._policy.stop_reason(trial, at_rung=True):
            trial.state = "stopped"
        return trial.state == "running"

    def pick(self) -> Run | None:
        favourite = self._policy.favourite()
        return self.runs[favourite.number] if favourite else None
