"""A run as Optuna sees it: its distributions, and a stored study."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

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
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(before)


def export_study(record: RunRecord, space: Space, storage: str) -> str:
    """Add the run to an Optuna storage as a new study, and return its name."""
    info, metric = record.info, record.info.objective.metric
    domains, origin = _domains(space, record.trials), datetime.fromisoformat(info.created)
    origin = origin.astimezone().replace(tzinfo=None)
    with quiet_optuna():
        try:
            taken = optuna.get_all_study_names(storage)
        except Exception as error:  # SQLAlchemy's many kinds, and a missing database driver
            cause = str(error).partition("\n")[0]
            raise InputError(f"the Optuna storage cannot be opened: {cause}") from error
        names = [info.spec["name"], *(f"{info.spec['name']}-{n}" for n in range(2, len(taken) + 3))]
        study = optuna.create_study(
            storage=storage,
            study_name=next(name for name in names if name not in taken),
            direction=info.objective.direction,
        )
        study.set_metric_names([metric])
        for trial in record.trials:
            # Only a fully trained trial has a value. Earlier rungs are intermediate values.
            scores = {each.examples: getattr(each, metric) for each in trial.evaluations}
            state = _STATES.get(trial.state, TrialState.PRUNED)
            value = scores[max(scores)] if state == TrialState.COMPLETE else None
            notes = {"state": trial.state, "reason": trial.reason}
            frozen = _frozen(
                trial, domains, state, value, intermediate_values=scores, user_attrs=notes
            )
            began, ended = (
                (trial.spells[0].began, trial.spells[-1].ended) if trial.spells else (0, 0)
            )
            frozen.datetime_start = origin + timedelta(seconds=began)
            frozen.datetime_complete = origin + timedelta(seconds=ended)
            study.add_trial(frozen)
    return study.study_name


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
    **more: Any,
) -> FrozenTrial:
    config = trial.config
    params = {key: config[key] for key in domains if key in config and config[key] in domains[key]}
    distributions = {key: to_optuna(domains[key]) for key in params}
    return optuna.trial.create_trial(
        state=state, value=value, params=params, distributions=distributions, **more
    )
