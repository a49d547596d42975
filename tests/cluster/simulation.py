"""The real sampler and policy on a simulated clock, with a formula in place of training."""

import heapq
import math
from functools import partial

from cluster.budget import Budget
from cluster.plan import make_plan
from cluster.policy import Policy
from cluster.record import RunInfo, Spell
from cluster.sampler import Sampler
from cluster.searching import add_plan, new_record
from cluster.spec import load_spec
from tests.commands import tiny
from trainables.progress import Evaluation
from trainables.storage import open_folder


def distance_from_best_rate(config):
    return abs(math.log10(config["train.lr"]) + 3)


class Simulation:
    """A full trial takes 9 seconds. `loss` of a config may be None, and then it diverges."""

    def __init__(self, search, loss=distance_from_best_rate, **sections):
        train = {"lr": {"log": [1e-5, 1e-1]}} | sections.pop("train", {})
        self.plan = make_plan(load_spec(tiny(search=search, train=train, **sections)))
        spec, self.loss = self.plan.spec, loss
        blank = {"created": "", "searched": [], "data": {}, "fingerprints": {}, "versions": {}}
        self.info = RunInfo(spec=spec.plain(), rungs=self.plan.rungs, **blank)
        self.trials, self.now, self.starts = [], 0.0, 0
        self.watch = lambda ranked: None  # is shown what the sampler is

    def run(self, workers=1, until=math.inf):
        spec = self.plan.spec
        budget = Budget(spec.search.trials, spec.search.time, self.now, lambda: self.now)
        sampler = Sampler(spec, self.plan.resolve, self.plan.epochs)

        def propose(ranked):
            self.watch(ranked)
            return sampler.propose(ranked)

        policy, events = Policy(self.info, self.trials, propose, budget), []
        schedule = partial(self._schedule, events)
        while True:
            while len(events) < workers and (trial := policy.next_trial()):
                self.starts += 1
                schedule(trial)
            if not events or events[0][0] > until:
                break
            self.now, _, trial = heapq.heappop(events)
            self._reach_rung(trial)
            if trial.state == "running" and (reason := policy.stop_reason(trial, True)):
                trial.state, trial.reason = "stopped", reason
            elif trial.state == "running":
                schedule(trial)
        for *_, trial in events:
            trial.state = "interrupted"
        return self.info.ranked(self.trials)

    def save(self, folder):
        """As a run, with a spell and a history for each trial."""
        record = new_record(self.plan.spec, open_folder(folder))
        add_plan(record, self.plan)
        record.save_info()
        began = 0.0
        for trial in self.trials:
            trial.spells = [Spell(began=began, ended=began + trial.seconds, node="node-a")]
            began += trial.seconds
            record.save_trial(trial, backup=False)
            norms = {"gradient_norm": 1, "parameter_norm": 5, "lr": trial.config["train.lr"]}
            points = [
                {"step": n, "loss": 8 / n, "chance": 8, **norms} for n in range(1, trial.step)
            ]
            record.trial_folder(trial).write_json("history.json", points)
        return folder

    def _schedule(self, events, trial):
        seconds = 9 * self.plan.rungs[len(trial.evaluations)] / self.plan.rungs[-1]
        heapq.heappush(events, (self.now + seconds - trial.seconds, trial.number, trial))

    def _reach_rung(self, trial):
        rung, loss = self.plan.rungs[len(trial.evaluations)], self.loss(trial.config)
        if loss is None:
            trial.state, trial.reason = "diverged", "The rate is likely too high."
            return
        trial.step, trial.seconds = math.ceil(rung / 8), 9 * rung / self.plan.rungs[-1]
        trial.examples = 8 * trial.step
        scores = {"loss": loss, "f1": 70 + 5 * len(trial.evaluations) - loss, "em": 0}
        trial.parameters = 100 * trial.config["model.hidden_size"]
        scores |= {"examples": rung, "step": trial.step, "seconds": trial.seconds}
        trial.evaluations.append(Evaluation(**scores))
        if rung == self.plan.rungs[-1]:
            trial.state = "completed"
