"""A search's trials as a live Optuna study, from which any Optuna sampler can propose configs.

The study is kept in memory and derived from the run, which stays the only state.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import optuna
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import TrialState

from cluster.run.trial import Trial
from cluster.search.rungs import RungResults
from cluster.search.studies import quiet_optuna, to_optuna
from search_spaces.distributions import Choice, Distribution
from search_spaces.space import Config, Space

# User attributes of a study's trials: set if it broke; its seconds to the first rung, if time is
# the budget; and the values of a listed config that lie outside the space.
BROKEN, SECONDS, OUTSIDE = "broken", "seconds", "outside"


class _RevisableStorage(InMemoryStorage):
    """Lets a finished trial change, since a stopped trial may be promoted later."""

    def check_trial_is_updatable(self, trial_id: int, trial_state: TrialState) -> None:
        return None

    get_best_trial = BaseStorage.get_best_trial  # the cached one may have been revised since


class _Study(optuna.Study):
    def stop(self) -> None:
        """A sampler that has run out of configs calls this, but only the budget ends a search."""


class LiveStudy:
    """The study maximises, so a loss is negated. Its steps are the rungs, counted from 0."""

    def __init__(self, space: Space, results: RungResults, timed: bool) -> None:
        self._space, self._results, self._timed = space, results, timed
        self._trials, self._objective = results.trials, results.objective
        self._storage = _RevisableStorage()
        with quiet_optuna():
            self._id = self._storage.create_new_study([StudyDirection.MAXIMIZE], "search")
        self._study = _Study("search", self._storage)
        self.numbers: dict[int, int] = {}  # the study's, by the run's; they are also its trial ids
        self.trials: dict[int, Trial] = {}  # the run's, by the study's numbers
        self._scored: set[int] = set()  # by the run's numbers; their parameters are final
        self._changes_written = 0
        self.revision = 0  # rises whenever a trial gets a score or breaks
        self._changed: dict[int, Trial] = {}  # since the last proposal

    def synced(self) -> optuna.Study:
        """The study, with the run's newest configs and scores."""
        self._results.refresh()
        for trial in self._results.changes[self._changes_written :]:
            self._write(trial)
            self._changed[trial.number] = trial
        self._changes_written = len(self._results.changes)
        return self._study

    def ask(
        self, sampler: BaseSampler, tries: int, values: Mapping[int, float] | None = None
    ) -> Iterator[Config]:
        """Configs for the next trial. To ask for another is to turn the last one down.

        Most samplers learn only from complete trials. For them, `values` gives the predicted final
        score of the others, by the run's numbers.
        """
        study = self.synced()
        study.sampler = sampler
        for trial in self._trials if values else self._changed.values():
            self._tell(trial, (values or {}).get(trial.number))
        self._changed.clear()
        number, turned_down = self._trials[-1].number + 1 if self._trials else 0, []
        try:
            for _ in range(tries):
                with quiet_optuna():
                    asked = study.ask()
                    config = self._space.draw(partial(suggest, asked))
                self.numbers[number] = asked.number
                yield config
                turned_down.append(self.numbers.pop(number))
                # For this proposal only, it counts as the worst, so that the sampler steers away.
                worst = [min(values.values())] if values else None
                state = TrialState.COMPLETE if worst else TrialState.FAIL
                self._storage.set_trial_state_values(asked.number, state, worst)
        finally:
            for each in turned_down:
                self._storage.set_trial_state_values(each, TrialState.FAIL)

    def _write(self, trial: Trial) -> None:
        storage, objective = self._storage, self._objective
        if trial.number not in self.numbers:
            self.numbers[trial.number] = storage.create_new_trial(self._id)
        at = self.numbers[trial.number]
        self.trials[at] = trial
        if trial.number not in self._scored:
            located = self._space.locate(trial.config)
            for name, (domain, value) in located.items():
                distribution = to_optuna(domain)
                storage.set_trial_param(
                    at, name, distribution.to_internal_repr(value), distribution
                )
            leaves = self._space.best_variants(trial.config)[0].leaves.items()
            outside = {
                leaf.name: trial.config.get(key)
                for key, leaf in leaves
                if leaf.searched and leaf.name not in located
            }
            storage.set_trial_user_attr(at, OUTSIDE, outside)
        if trial.evaluations:
            self._scored.add(trial.number)
        if trial.evaluations or trial.broken:
            self.revision += 1
        if trial.broken:
            storage.set_trial_user_attr(at, BROKEN, True)
        if trial.evaluations and self._timed:
            storage.set_trial_user_attr(at, SECONDS, trial.evaluations[0].seconds)
        for rung, score in enumerate(objective.curve(trial)):
            storage.set_trial_intermediate_value(at, rung, score * objective.score_unit)

    def _tell(self, trial: Trial, predicted: float | None) -> None:
        """Set a trial's state and value. One that is between two rungs counts as pruned so far."""
        value = (
            self._objective.quality(trial.evaluations[-1])
            if trial.state == "completed"
            else predicted
        )
        if value is not None:
            state = TrialState.COMPLETE
        elif trial.broken:
            state = TrialState.FAIL
        elif trial.evaluations:
            state = TrialState.PRUNED
        else:
            return
        frozen = self._storage.get_trial(self.numbers[trial.number])
        values = None if value is None else [value]
        if frozen.state == TrialState.RUNNING:
            self._study.sampler.after_trial(self._study, frozen, state, values)
        self._storage.set_trial_state_values(frozen.number, state, values)


def suggest(trial: optuna.Trial, name: str, distribution: Distribution) -> Any:
    """Draw a value from one of our distributions with Optuna's `suggest_*` methods."""
    if isinstance(distribution, Choice):
        return trial.suggest_categorical(name, distribution.options)
    low, high, log = distribution.low, distribution.high, distribution.log
    if distribution.integer:
        return trial.suggest_int(name, int(low), int(high), log=log)
    return trial.suggest_float(name, low, high, log=log)
