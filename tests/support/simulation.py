"""A search on the simulated back end, with a formula in place of training."""

import math
import os
from unittest.mock import patch

from cluster.backends.simulated import Simulated
from cluster.run.create import add_plan, new_record
from cluster.run.transfer_history import collect_history, save_history
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models.dataset.prepared import prepare
from tests.support.commands import tiny
from trainables.state.causes import Diverged
from trainables.state.progress import Evaluation, Progress
from trainables.storage import open_folder
from trainables.storage.memory import MemoryFolder
from trainables.worker.jobs import Report

_prepared = {}


def _prepare_once(config, starts):
    """Property tests make thousands of simulations, and opening the data is half of their cost."""
    if starts:
        return prepare(config, starts)
    key = repr(config), os.environ.get("QATUNE_CACHE")
    if key not in _prepared:
        _prepared[key] = prepare(config)
    return _prepared[key]


def distance_from_best_rate(config):
    return abs(math.log10(config["train.lr"]) + 3)


class Simulation:
    """A full trial takes 9 seconds. `loss` of a config may be None, and then it diverges."""

    questions = 10**6  # the scores have no noise, as if there were this many to validate on

    def __init__(self, search, loss=distance_from_best_rate, **sections):
        train = {"lr": {"log": [1e-5, 1e-1]}} | sections.pop("train", {})
        spec = load_spec(tiny(search=search, train=train, **sections))
        with patch("cluster.spec.plan.prepare", prepare if "data" in sections else _prepare_once):
            self.plan = make_plan(spec)
        self.loss = loss
        self.record = new_record(self.plan.spec, MemoryFolder())
        add_plan(self.record, self.plan)
        save_history(self.record.folder, collect_history(self.plan.spec))
        self.info, self.trials = self.record.info, self.record.trials

    @property
    def now(self):
        return self.info.seconds

    @property
    def starts(self):
        return sum(len(trial.spells) for trial in self.trials)

    def run(self, workers=1, until=math.inf, observer=None):
        """Go on from where it was. Returns the trials, best first."""
        with patch.dict(self.info.data, validation_questions=self.questions):
            Simulated(self.advance, workers, until).search(self.plan, self.record, observer)
        return self.info.ranked(self.trials)

    def save(self, folder):
        """As a run on disk, with a history for each trial."""
        for trial in self.trials:
            norms = {"gradient_norm": 1, "parameter_norm": 5, "lr": trial.config["train.lr"]}
            points = [
                {"step": n, "loss": 8 / n, "chance": 8, **norms} for n in range(1, trial.step)
            ]
            self.record.trial_folder(trial).write_json("history.json", points)
        self.record.folder.copy_to(open_folder(folder))
        return folder

    def training_seconds(self, config):
        return 9

    def parameters(self, config):
        return 100 * config["model.hidden_size"]

    def advance(self, trial):
        rung, loss = self.plan.rungs[len(trial.evaluations)], self.loss(trial.config)
        last = rung == self.plan.rungs[-1]
        rung = (trial.length or rung) if last else rung
        step = math.ceil(rung / 8)
        seconds = self.training_seconds(trial.config) * rung / self.plan.rungs[-1]
        progress = Progress(
            step=step,
            examples=8 * step,
            seconds=seconds,
            parameters=self.parameters(trial.config),
            evaluations=trial.evaluations,
        )
        if loss is None:
            progress.mark_broken(Diverged(what="The loss", step=step, lr=trial.config["train.lr"]))
        else:
            scores = {"loss": loss, "f1": 70 + 5 * len(trial.evaluations) - loss, "em": 0}
            progress.evaluations.append(
                Evaluation(examples=rung, step=step, seconds=seconds, **scores)
            )
            if last:
                progress.complete()
        return seconds - trial.seconds, Report(progress=progress)
