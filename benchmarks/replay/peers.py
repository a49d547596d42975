"""Baseline search methods, built from Ray's and Optuna's own classes."""

import random
import warnings
from collections.abc import Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import optuna
from ray.tune.schedulers import ASHAScheduler, TrialScheduler
from ray.tune.search.optuna import OptunaSearch

from benchmarks.replay.clock import Player, Run
from benchmarks.replay.table import Task
from cluster.search.optuna_bridge import suggest
from search_spaces.space import Config, Space, random_chooser

# They stop by F1, which did better on the design tables than loss. ASHA starts at the same rung as
# qatune, and Hyperband one earlier, since its brackets cover the later ones.
_TIME, _REDUCTION = "training_iteration", 3
_SHORT_RUNG = 1
_SHORT_SHARE = 0.5  # of the budget

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", "Define-by-run function")  # that TPE is slow; deciding is free


def define_by_run(space: Space, trial: Any) -> Config:
    return {"config": space.draw(partial(suggest, trial))}


def correct(trial: optuna.Trial, space: Space, trained: Config) -> None:
    """Tell Optuna what was really trained, as qatune is told: a table has only some configs."""
    for name, (_, value) in space.locate(trained).items():
        distribution = trial.distributions[name]
        internal = distribution.to_internal_repr(value)
        trial.storage.set_trial_param(trial._trial_id, name, internal, distribution)


class RandomSearch(Player):
    """Random search without early stopping.

    It also validates a third of the way, so that it has a pick before any run has ended.
    """

    def __init__(self, table: Task, seed: int) -> None:
        super().__init__(table, list(range(len(table.rungs)))[-2:])
        self.draw = partial(table.spec.space.draw, random_chooser(random.Random(seed)))

    def start(self) -> Run | None:
        return self.add(self.draw())

    def goes_on(self, run: Run) -> bool:
        return True


class TopFew(RandomSearch):
    """Half the budget goes on one short rung of random configs, and the rest on their best."""

    def __init__(
        self, table: Task, seed: int, seconds: float, first: Sequence[Config] = ()
    ) -> None:
        super().__init__(table, seed)
        self._first = list(first)
        self.rungs = [_SHORT_RUNG, *self.rungs]
        self._short_until = _SHORT_SHARE * seconds
        self._waiting: list[Run] = []

    def start(self) -> Run | None:
        if self._first:
            return self.add(self._first.pop(0))
        if self.now < self._short_until or not self._waiting:
            return super().start()
        self._waiting.sort(key=lambda run: run.curve.f1[_SHORT_RUNG])
        return self._waiting.pop()

    def goes_on(self, run: Run) -> bool:
        if run.rung == _SHORT_RUNG and not run.diverged:
            self._waiting.append(run)
        return run.rung != _SHORT_RUNG


class RandomAsha(RandomSearch):
    """Random sampling with Ray's `ASHAScheduler`."""

    def __init__(self, table: Task, seed: int) -> None:
        super().__init__(table, seed)
        self.rungs = list(range(_SHORT_RUNG, len(table.rungs)))
        first, last = table.rungs[_SHORT_RUNG], table.rungs[-1]
        self._scheduler = ASHAScheduler(_TIME, "f1", "max", last, first, _REDUCTION)

    def start(self) -> Run | None:
        name = str(len(self.runs))
        run = self.add(self.propose(name), SimpleNamespace(trial_id=name))
        self._scheduler.on_trial_add(None, run.handle)
        return run

    def goes_on(self, run: Run) -> bool:
        result, goes_on = None, False
        if not run.diverged:
            result = {_TIME: self.table.rungs[run.rung], "f1": run.curve.f1[run.rung]}
            decision = self._scheduler.on_trial_result(None, run.handle, result)
            goes_on = decision == TrialScheduler.CONTINUE
        self.learn(run.handle.trial_id, result, goes_on)
        return goes_on

    def propose(self, name: str) -> Config:
        return self.draw()

    def learn(self, name: str, result: dict[str, Any] | None, goes_on: bool) -> None:
        """Random sampling learns nothing."""


class Stock(RandomAsha):
    """Ray's `OptunaSearch` with ASHA. A diverged run counts as pruned, since TPE ignores
    failures.
    """

    def __init__(
        self, table: Task, seed: int, first: Sequence[Config] = (), gp: bool = False
    ) -> None:
        """With `gp`, the sampler is Optuna's `GPSampler` in place of its TPE."""
        super().__init__(table, seed)
        chosen = {"sampler": optuna.samplers.GPSampler(seed=seed)} if gp else {"seed": seed}
        space = table.spec.space
        points = [{name: at[1] for name, at in space.locate(each).items()} for each in first]
        self._searcher = OptunaSearch(partial(define_by_run, space), "f1", "max", points, **chosen)

    def start(self) -> Run | None:
        run = super().start()
        asked = self._searcher._ot_trials[run.handle.trial_id]
        correct(asked, self.table.spec.space, run.curve.config)
        return run

    def propose(self, name: str) -> Config:
        return self._searcher.suggest(name)["config"]

    def learn(self, name: str, result: dict[str, Any] | None, goes_on: bool) -> None:
        if goes_on:
            self._searcher.on_trial_result(name, result)
        else:
            self._searcher.on_trial_complete(name, result)


class Hyperband(Player):
    """Optuna's TPE with its `HyperbandPruner`."""

    def __init__(self, table: Task, seed: int) -> None:
        super().__init__(table, list(range(len(table.rungs))))
        self._study = optuna.create_study(
            study_name=f"seed-{seed}",  # which brackets are drawn from
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed),
            pruner=optuna.pruners.HyperbandPruner(table.rungs[0], table.rungs[-1], _REDUCTION),
        )

    def start(self) -> Run | None:
        trial = self._study.ask()
        run = self.add(self.table.spec.space.draw(partial(suggest, trial)), trial)
        correct(trial, self.table.spec.space, run.curve.config)
        return run

    def goes_on(self, run: Run) -> bool:
        trial = run.handle
        if not run.diverged:
            trial.report(run.curve.f1[run.rung], self.table.rungs[run.rung])
            if self.is_over(run):
                self._study.tell(trial, run.curve.f1[-1])
                return False
            if not trial.should_prune():
                return True
        self._study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        return False
