"""Exporting a run as an Optuna study, and helpers for working with Optuna."""

import logging
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from cluster.logs import log_level
from cluster.run.record import RunRecord
from cluster.run.trial import Trial
from qa_models.errors import InputError
from search_spaces.distributions import Choice, Distribution, Range
from search_spaces.space import Space

_STATES = {"completed": TrialState.COMPLETE, "failed": TrialState.FAIL}


def to_optuna(distribution: Distribution) -> BaseDistribution:
    if isinstance(distribution, Choice):
        return CategoricalDistribution(distribution.options)
    if distribution.integer:
        return IntDistribution(int(distribution.low), int(distribution.high), distribution.log)
    return FloatDistribution(distribution.low, distribution.high, distribution.log)


@contextmanager
def quiet_optuna() -> Iterator[None]:
    with log_level("optuna", logging.ERROR), warnings.catch_warnings(action="ignore"):
        yield


def export_study(record: RunRecord, space: Space, storage: str | Path) -> str:
    """Add the run to a database URL or an SQLite file as a new study, and return its name."""
    info = record.info
    with quiet_optuna(), _open_storage(storage) as database:
        taken = optuna.get_all_study_names(database)
        names = [info.spec["name"], *(f"{info.spec['name']}-{n}" for n in range(2, len(taken) + 3))]
        name = next(name for name in names if name not in taken)
        study = optuna.create_study(
            storage=database, study_name=name, direction=info.objective.direction
        )
        try:
            study.set_user_attr("rule", info.rule)
            if winner := record.winner():  # Optuna's `best_trial` is that with the best score
                study.set_user_attr("winner", record.trials.index(winner))
            _add_trials(study, record, space)
        except BaseException:
            optuna.delete_study(study_name=name, storage=database)
            raise
    return name


@contextmanager
def _open_storage(storage: str | Path) -> Iterator[RDBStorage]:
    try:
        if isinstance(storage, Path):  # in a URL, characters such as ? and % would mean something
            connect = partial(sqlite3.connect, storage.absolute())
            database = RDBStorage("sqlite://", engine_kwargs={"creator": connect})
        else:
            database = RDBStorage(storage)
    except Exception as error:  # SQLAlchemy's many kinds, and a missing database driver
        raise InputError(f"the Optuna storage cannot be opened: {_cause(error)}") from error
    try:
        yield database
    except optuna.exceptions.StorageInternalError as error:
        raise InputError(f"the Optuna storage cannot be written: {_cause(error)}") from error
    finally:
        database.engine.dispose()


def _cause(error: BaseException) -> str:
    return str(error.__cause__ or error).partition("\n")[0]


def _add_trials(study: optuna.Study, record: RunRecord, space: Space) -> None:
    metric, domains = record.info.objective.metric, _domains(space, record.trials)
    origin = datetime.fromisoformat(record.info.created).astimezone().replace(tzinfo=None)
    study.set_metric_names([metric])
    for trial in record.trials:
        # Only a fully trained trial has a value. Earlier rungs are intermediate values.
        scores = {each.examples: getattr(each, metric) for each in trial.evaluations}
        state = _STATES.get(trial.state, TrialState.PRUNED)
        value = scores[max(scores)] if state == TrialState.COMPLETE else None
        notes: dict[str, Any] = {"state": trial.state, "reason": trial.reason}
        if predicted := record.info.predictions.get(trial.number):
            notes["predicted"] = predicted[0]
        frozen = _frozen(trial, domains, state, value, intermediate_values=scores, user_attrs=notes)
        began, ended = (trial.spells[0].began, trial.spells[-1].ended) if trial.spells else (0, 0)
        frozen.datetime_start = origin + timedelta(seconds=began)
        frozen.datetime_complete = origin + timedelta(seconds=ended)
        study.add_trial(frozen)


def _domains(space: Space, trials: list[Trial]) -> dict[str, Distribution]:
    """One distribution for each searched key, over all branches and all values that were tried."""
    domains: dict[str, Distribution] = {}
    for key in space.searched_keys():
        tried = [trial.config[key] for trial in trials if key in trial.config]
        given = [variant.leaves[key].domain for variant in space.variants if key in variant.leaves]
        values = [value for domain in given for value in domain.landmarks()] + tried
        ranges = [domain for domain in given if isinstance(domain, Range)]
        if tried and ranges:
            numbers = [value for value in values if type(value) in (int, float)]
            log = ranges[0].log and min(numbers) > 0
            domains[key] = Range(min(numbers), max(numbers), log, all(r.integer for r in ranges))
        elif tried:
            domains[key] = Choice(tuple(dict.fromkeys(values)))
    return domains


def _frozen(
    trial: Trial,
    domains: dict[str, Distribution],
    state: TrialState,
    value: float | None,
    **fields: Any,
) -> FrozenTrial:
    config = trial.config
    params = {key: config[key] for key in domains if key in config and config[key] in domains[key]}
    distributions = {key: to_optuna(domains[key]) for key in params}
    return optuna.trial.create_trial(
        state=state, value=value, params=params, distributions=distributions, **fields
    )
